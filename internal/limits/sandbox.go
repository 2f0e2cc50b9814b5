package limits

// Sandboxes.
const (
	LoggedDestinations  = 256 // of one process, in the audit log: that many allowed, and as many refused
	BlockedDestinations = 16  // of one server, in status: the latest
)
