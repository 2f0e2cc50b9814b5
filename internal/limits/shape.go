package limits

import "time"

// Output schemas. Past one of these a result counts as not checked.
const (
	SchemaBytes       = 256 << 10
	SchemaResultBytes = 8 << 20
	SchemaSteps       = 500_000 // subschemas, items and members visited in one result
	SchemaTime        = 2 * time.Second
	SchemaPatterns    = 100_000 // instructions, in all of a schema's patterns
	SchemaCacheBytes  = 2 << 20 // of the schemas that stay compiled
)

// Results over max_result.
const (
	TrimRounds = 8 // tries to fit structuredContent to its schema
	SpoolLife  = 24 * time.Hour
	SpoolBytes = 256 << 20
	SpoolFiles = 1_000
)

// Drift. What is past one of these is not watched.
const (
	DriftResults     = 10       // that a key must have been in
	DriftBurst       = 200      // results of one tool in a row
	DriftPerSecond   = 10       // after that
	DriftUnitBytes   = 16 << 10 // each counts as one more result
	DriftResultBytes = 4 << 20
	DriftQueueBytes  = 16 << 20
	DriftTools       = 10_000
	DriftDepth       = 8
	DriftToolKeys    = 500
	DriftServerKeys  = 20_000
	DriftFindings    = 20 // a tool, and 25 times that a server
	DriftFindingLife = 30 * 24 * time.Hour
)
