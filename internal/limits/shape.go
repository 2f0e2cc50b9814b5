package limits

import "time"

// Output schemas. Past one of these a result counts as not checked.
const (
	SchemaBytes       = 256 << 10
	SchemaResultBytes = 8 << 20
	SchemaSteps       = 500_000 // subschemas applied to one result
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
