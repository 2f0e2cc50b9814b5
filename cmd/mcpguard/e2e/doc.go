// Package e2e tests the built binary from both sides: a test plays the editor, and also the server,
// by way of a puppet process, so it sees exactly the bytes that reached each.
package e2e
