// Package demo shows the guards at work on a real daemon, and checks that each one held.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

const (
	patience  = time.Minute // for the whole demo, which takes under a second
	textWidth = 68
)

// Run plays every scene in a temporary home, and leaves nothing behind. program is the mcpguard
// binary. It fails if a guard did not hold.
func Run(ctx context.Context, program string, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("it ran out of time"))
	defer cancel()
	s, err := newStage(ctx, program, out)
	if err != nil {
		return err
	}
	defer func() {
		if ctx.Err() != nil {
			err = fmt.Errorf("the demo was stopped: %w", context.Cause(ctx))
		}
		err = errors.Join(err, s.close())
	}()
	fmt.Fprint(out, "A client calls a sample MCP server through mcpguard. The server keeps its own\n"+
		"count of what reaches it. All of this runs in a temporary folder, and touches\n"+
		"neither your settings nor your keychain.\n")
	if err := s.open(); err != nil {
		return fmt.Errorf("cannot set the demo up: %w", err)
	}
	return s.play()
}

func (s *stage) play() error {
	failed := 0
	for i, scene := range scenes {
		s.heading(fmt.Sprintf("%d. %s", i+1, scene.title))
		s.faults = nil
		scene.play(s)
		if err := s.ctx.Err(); err != nil {
			return err
		}
		for _, fault := range s.faults {
			s.show(s.style.Bad, "FAILED", fault)
		}
		failed += min(len(s.faults), 1)
	}
	s.heading("$ mcpguard status")
	report.GatherStatus(s.ctx, s.home).Print(s.out, s.style)
	if failed > 0 {
		return fmt.Errorf("a guard did not hold: %d of %d scenes failed; see FAILED above", failed, len(scenes))
	}
	fmt.Fprintf(s.out, "\n%s To guard a server of your own: mcpguard add --help\n", s.style.Good("Every guard held."))
	return nil
}

func (s *stage) heading(text string) { fmt.Fprintf(s.out, "\n%s\n", s.style.Bold(text)) }

// show prints text under a label, wrapped to fit 80 columns.
func (s *stage) show(paint func(string) string, label, text string) {
	if s.ctx.Err() != nil {
		return // what an interruption breaks is no finding
	}
	words := strings.Fields(textutil.Escape(strings.Join(strings.Fields(text), " ")))
	for len(words) > 0 {
		fit := 1
		for fit < len(words) && len(strings.Join(words[:fit+1], " ")) <= textWidth {
			fit++
		}
		fmt.Fprintf(s.out, "   %s %s\n", paint(fmt.Sprintf("%-8s", label)), strings.Join(words[:fit], " "))
		label, words = "", words[fit:]
	}
}

// must fails the scene on an error.
func (s *stage) must(err error) bool {
	if err != nil {
		s.faults = append(s.faults, err.Error())
	}
	return err == nil
}

// check prints a claim if it is true, and fails the scene if not.
func (s *stage) check(holds bool, format string, values ...any) {
	if claim := fmt.Sprintf(format, values...); holds {
		s.show(s.style.Dim, "checked", claim)
	} else {
		s.faults = append(s.faults, "not true: "+claim)
	}
}
