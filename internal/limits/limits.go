// Package limits names every bound on what a client, a server or a file can make mcpguard hold.
// docs/limits.md states them for users.
package limits

// Messages and sessions.
const (
	MessageBytes = 64 << 20
	Nesting      = 512
	ListTools    = 10_000
	ListPages    = 1_000
	InFlight     = 1_024 // requests a session, in each direction
	Sessions     = 1_024
	QueuedBytes  = 2 * MessageBytes // a session's messages that its server has not read yet
)
