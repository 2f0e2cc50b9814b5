package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const (
	serverName = "scenario"
	// browserName is a link to this program, which mcpguard runs as $BROWSER.
	browserName = "browser"
	// clientDocument is the client id that auth/basic-cimd expects. The suite does not pass it on.
	clientDocument = "https://conformance-test.local/client-metadata.json"
)

// user has a throw-away home, and types mcpguard's commands.
type user struct{ home string }

// mcpguard prepares a command with a cleared environment. What it prints goes to stderr.
func (u user) mcpguard(args ...string) *exec.Cmd {
	cmd := exec.Command("mcpguard", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = u.home, os.Stderr, os.Stderr
	cmd.Env = []string{
		"HOME=" + u.home,
		"MCPGUARD_HOME=" + u.home,
		"PATH=" + os.Getenv("PATH"),
		"BROWSER=" + filepath.Join(u.home, browserName),
		"DBUS_SESSION_BUS_ADDRESS=unix:path=" + filepath.Join(u.home, "no-bus"),
	}
	return cmd
}

func (u user) configure(url string, s scenario) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.Symlink(self, filepath.Join(u.home, browserName)); err != nil {
		return err
	}
	config := fmt.Sprintf("keystore = \"file\"\n[servers.%s]\nurl = %q\n", serverName, url)
	if s.Name == "auth/basic-cimd" {
		config += fmt.Sprintf("oauth = { client_metadata_url = %q }\n", clientDocument)
	} else if s.ClientSecret != "" {
		config += fmt.Sprintf("oauth = { client_id = %q, client_secret = \"${secret:client}\" }\n", s.ClientID)
	}
	if err := os.WriteFile(filepath.Join(u.home, "config.toml"), []byte(config), 0o600); err != nil ||
		s.ClientSecret == "" {
		return err
	}
	store := u.mcpguard("secret", "set", "client")
	store.Stdin = strings.NewReader(s.ClientSecret)
	return store.Run()
}

var loginCommand = regexp.MustCompile("`mcpguard (login [^`]+)`")

// logIn runs the command that a refusal names.
func (u user) logIn(refusal string) error {
	found := loginCommand.FindStringSubmatch(refusal)
	if found == nil {
		return fmt.Errorf("the refusal names no command: %s", refusal)
	}
	fmt.Println(found[1])
	if err := u.mcpguard(strings.Fields(found[1])...).Run(); err != nil {
		return fmt.Errorf("mcpguard %s: %w", found[1], err)
	}
	return nil
}

// browse follows the issuer's redirect to mcpguard's callback. The suite's issuers ask no questions.
func browse(url string) error {
	page, err := (&http.Client{Timeout: time.Minute}).Get(url) //nolint:gosec // a browser opens what it is given
	if err != nil {
		return err
	}
	return page.Body.Close()
}
