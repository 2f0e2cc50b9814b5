// Command clientdriver puts mcpguard under the client scenarios of the official MCP conformance
// suite, which runs it with a server's URL. It plays the editor, the user and the browser, and only
// as the browser does it speak HTTP: all else that the suite sees was sent by mcpguard.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

// scenario is what the suite tells a client, beside the URL.
type scenario struct {
	Name         string   `json:"name"`
	ClientID     string   `json:"client_id"`
	ClientSecret string   `json:"client_secret"`
	ToolCalls    []params `json:"toolCalls"`
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: conformance client --command clientdriver --requirements 2026-07-28")
	}
	play := drive
	if filepath.Base(os.Args[0]) == browserName {
		play = browse
	}
	if err := play(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

// drive prints "done" if mcpguard let the whole conversation through.
func drive(url string) (err error) {
	s := scenario{Name: os.Getenv("MCP_CONFORMANCE_SCENARIO")}
	if text := os.Getenv("MCP_CONFORMANCE_CONTEXT"); text != "" {
		if err := json.Unmarshal([]byte(text), &s); err != nil {
			return fmt.Errorf("MCP_CONFORMANCE_CONTEXT: %w", err)
		}
	}
	home, err := os.MkdirTemp("", "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	u := user{home}
	if err := u.configure(url, s); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, u.mcpguard("daemon", "stop").Run()) }()

	e, err := openEditor(u, os.Getenv("MCP_CONFORMANCE_PROTOCOL_VERSION"))
	if err != nil {
		return err
	}
	if err := errors.Join(e.useEverything(s.ToolCalls), e.close()); err != nil {
		return err
	}
	fmt.Println("done")
	return nil
}
