package limits

import "time"

// A sandboxed server's proxy.
const (
	EgressConnections = 256             // open at once
	EgressIdle        = 2 * time.Minute // between two requests on one connection
	BrokerMessage     = 4 << 20         // bytes in a WebSocket message from a brokered host
	BrokerValues      = 16              // of one secret as it is rotated: the newest are masked
	SuggestedHosts    = 100             // from the log, in each list of a draft
)
