package limits

import "time"

// The hub. Its lists, requests in flight and subscriptions have the limits of a session.
const (
	HubName        = 48                     // with "mcp__mcpguard__" before it, under the 64 that editors allow
	HubServerName  = 24                     // of those
	HubGreeting    = 500 * time.Millisecond // that a handshake waits for the servers' instructions
	HubList        = 3 * time.Second        // that a list waits for a server
	HubStart       = 5 * time.Second        // that a first list waits for one that is starting
	HubRoots       = 250 * time.Millisecond // for a server to take up its roots, before the call that fetched them
	HubRetry       = time.Minute            // between tries of a server that is down, at most
	HubRounds      = 100                    // of input_required in one request
	HubOrigins     = 10_000                 // URI schemes and web hosts whose server is remembered
	SearchResults  = 20
	SearchText     = 8 << 10 // bytes of a query, and of one field of a tool, that count
	HubBufferBytes = 1 << 20 // that wait for the client, before the servers have to
)
