package main

import (
	"errors"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/settings"
)

// durationFlag takes a time as the config does, days included.
type durationFlag time.Duration

func (d *durationFlag) Set(text string) error {
	parsed, ok := settings.ParseDuration(text)
	if !ok {
		return errors.New("write a time such as 30m, 4h or 7d")
	}
	*d = durationFlag(parsed)
	return nil
}

func (d *durationFlag) String() string {
	if *d == 0 {
		return "" // so that the help names no default
	}
	return time.Duration(*d).String()
}

func (*durationFlag) Type() string { return "time" }
