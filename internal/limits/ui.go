package limits

import "time"

// The page of `mcpguard ui`.
const (
	PageLink        = 2 * time.Minute  // that its link is good for
	PageIdle        = 30 * time.Minute // without a request, which an open tab makes by itself
	PageLife        = 8 * time.Hour
	Pages           = 32 // open at once
	PageConnections = 16 // to one
	PageCards       = 50 // of one kind, and definitions on one card
	PageDiffBytes   = 256 << 10
	PageRecords     = 200 // of the log
	PageTools       = 200 // of one server
)
