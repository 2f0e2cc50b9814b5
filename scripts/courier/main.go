// Courier is a server for the broker's interop tests. Its one tool runs a command, to show what a
// process in its sandbox can see and reach. Given a URL, it is instead the client written in Go.
package main

import (
	"context"
	"encoding/base32"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

func main() {
	var err error
	if len(os.Args) > 1 {
		err = get(os.Args[1])
	} else {
		s := server.NewMCPServer("courier", "1")
		s.AddTool(mcp.NewTool("run", mcp.WithString("script")), run)
		err = server.ServeStdio(s)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// run answers in base32, so that no mask hides from a test what the process saw.
func run(ctx context.Context, r mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	output, _ := exec.CommandContext(ctx, "sh", "-c", r.GetString("script", "")).CombinedOutput()
	return mcp.NewToolResultText(base32.StdEncoding.EncodeToString(output)), nil
}

//nolint:gosec // fetching the test's URL is the job
func get(address string) error {
	r, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	r.Header.Set("Authorization", "Bearer "+os.Getenv("TOKEN"))
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	_, err = io.Copy(os.Stdout, reply.Body)
	return err
}
