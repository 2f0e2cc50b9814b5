package config

import (
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/settings"
)

func TestQuantities(t *testing.T) {
	const server = "[defaults]\ntimeout = \"1h\"\n[servers.s]\ncommand = \"x\"\n"
	for line, holds := range map[string]func(*Server) bool{
		``: func(s *Server) bool {
			return s.Timeout == settings.Duration(time.Hour) && s.Rate == settings.Rate{} && s.MaxResult == 0
		},
		`timeout = "off"`:       func(s *Server) bool { return s.Timeout == 0 },
		`timeout = "1m30s"`:     func(s *Server) bool { return s.Timeout == settings.Duration(90*time.Second) },
		`idle = "2d"`:           func(s *Server) bool { return s.Idle == settings.Duration(48*time.Hour) },
		`idle = "1.5d1h"`:       func(s *Server) bool { return s.Idle == settings.Duration(37*time.Hour) },
		`rate = "60/m"`:         func(s *Server) bool { return s.Rate == settings.Rate{Calls: 60, Per: time.Minute} },
		`rate = "5 / d"`:        func(s *Server) bool { return s.Rate == settings.Rate{Calls: 5, Per: 24 * time.Hour} },
		`max_result = "8KB"`:    func(s *Server) bool { return s.MaxResult == 8<<10 },
		`max_result = "1.5 mb"`: func(s *Server) bool { return s.MaxResult == 3<<19 },
	} {
		if cfg, err := Load(file(t, server+line)); err != nil || !holds(cfg.Servers["s"]) {
			t.Errorf("%s: %v", line, err)
		}
	}
	for _, line := range []string{
		`timeout = 30`, `timeout = "30"`, `timeout = "-1s"`, `idle = "0s"`, `idle = "-9999999d"`, `idle = "-200000d"`, `rate = "0/m"`, `rate = "60"`, `rate = "6/w"`, `loop = -1`,
		`max_result = "8"`, `max_result = "10B"`, `max_result = "NaNKB"`, `max_result = "KB"`, `max_result = "ıKB"`, `redact = ["all"]`,
	} {
		key, _, _ := strings.Cut(line, " ")
		if _, err := Load(file(t, server+line)); err == nil || !strings.Contains(err.Error(), ":5: servers.s."+key) {
			t.Errorf("%s: %v", line, err)
		}
	}
}
