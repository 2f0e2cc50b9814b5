// Package limits names every bound on what a client, a server or a file can make mcpguard hold.
// docs/limits.md states them for users.
package limits

import "time"

// Messages and sessions.
const (
	MessageBytes   = 64 << 20
	Nesting        = 512
	ListTools      = 10_000
	ListPages      = 1_000
	InFlight       = 1_024 // requests a session, in each direction
	Sessions       = 1_024
	HeldBytes      = 4 * MessageBytes // a session's messages that wait to be sent or answered
	ToolName       = 1_024            // bytes
	Subscriptions  = 10_000           // resources a session
	AskID          = 1_024            // bytes in the id of a server's request
	SlowStart      = 10 * time.Second // for a handshake, before status says so
	OwnRequest     = 60 * time.Second // for a list or a handshake that mcpguard asks for itself
	DaemonLogBytes = 1 << 20          // in each of two files
)

// Waits for a restart, and for a disk that may hang.
const (
	RestartHold = 10 * time.Second // of a request, while calls in flight keep an outdated server running
	DiskWait    = 5 * time.Second  // to follow the paths of one call, or to read the config
	FolderWait  = time.Second      // to check `folders`
	Lookups     = 16               // of one session that may hang at once
)

// Secrets.
const (
	SecretBytes          = 64 << 10
	SecretNameBytes      = 128
	KeystoreSeconds      = 20 // one read or write, with any wait for another writer
	SecretCommandSeconds = 60 // long enough to answer a password manager's prompt

	StoredWait = 2 * time.Second // for the keychain to give all secrets for masking
	Beat       = 4 * time.Second // between two rounds of the daemon's chores
)

// The audit log. What is longer is cut short, not refused.
const (
	AuditArgumentBytes = 4 << 10
	AuditNameBytes     = 256 // a session, agent, client, server, tool, reason, event or argument name
	AuditDetailBytes   = 1 << 10
	AuditFileBytes     = 32 << 20
	SummaryKinds       = 10_000 // in one list of `log summary`; the rest are counted together
)

// What `rules suggest` drafts from.
const (
	DraftCalls        = 10 // with an argument, before it gets a rule
	DraftChoices      = 8  // values or folders in one rule
	DraftCallsAChoice = 4
	DraftValues       = 256    // kept of one argument
	DraftArguments    = 10_000 // of one server's tools
	DraftDepth        = 5      // of objects and lists
)

// TOML files.
const (
	ConfigBytes = 1 << 20
	TOMLNesting = 32
	TOMLEntries = 10_000 // keys, tables and list items; the parser's cost grows with their square
)

// Remote servers.
const (
	Connect     = 10 * time.Second // to open a connection, and again for TLS
	QuickAnswer = 30 * time.Second // to a handshake, a list or a notification
	SSEGuess    = 3 * time.Second  // for the first event of HTTP+SSE, from a server that may not have it
	Silence     = 10 * time.Minute // with no event or comment, while any other request is open
)

// An administrator's and a project's files.
const (
	PolicyBytes     = 256 << 10
	PolicyVersions  = 32 // of one file, that stay in force because the user has not approved their weakening
	PolicyApprovals = 256
)

// Approvals.
const (
	ApprovalHold = 45 * time.Second // under the shortest timeout of the editors
	HookWait     = ApprovalHold + 10*time.Second
	HookParts    = 500_000          // keys, values and brackets in an event
	ApprovalLife = 10 * time.Minute // of a question, and of its answer
	GrantLife    = 24 * time.Hour
	Tickets      = 32        // an agent, and 16 times that in all
	TicketBytes  = 256 << 10 // of arguments: nobody can approve more than they can read
)

// Rules. An argument past one of these fails its rule.
const (
	RuleValues      = 10_000    // items that one rule checks in one call
	RuleLists       = 8         // lists within lists
	RuleTextBytes   = 256 << 10 // an SQL statement, or a list of addresses
	RulePathBytes   = 4 << 10
	ShellWords      = 256      // of a command, that are followed on the disk
	RuleSchemaBytes = 16 << 20 // read in search of an argument; past it the schema counts as declaring it
	RuleQuoteBytes  = 100      // a longer value is not quoted in the refusal
)

// The HTTP front.
const (
	Tokens        = 1_024
	TokenLife     = 366 * 24 * time.Hour
	TokenSessions = 16               // Mcp-Session-Ids under one token
	SessionIdle   = 10 * time.Minute // then its server is stopped until the next request
	SessionStuck  = time.Hour        // the same, even with a call in flight that nobody waits for
	Strangers     = 256              // connections that have not shown a token yet
	HeaderBytes   = 64 << 10
	HeaderTime    = 5 * time.Second
	TransferTime  = time.Minute // to send a body, or to take a message
	KeepAlive     = 10 * time.Second
	BacklogBytes  = 1 << 20 // a session's messages for a client that has no stream open
	Origins       = 64      // counted by name
	DoorRecords   = 10      // audit records a minute for requests turned away
)

// Requests to an OAuth issuer.
const (
	IssuerTime      = 30 * time.Second // for one request, its answer included
	IssuerBytes     = 1 << 20
	IssuerRedirects = 5
	IssuerText      = 200 // characters of an issuer's words in an error
)

// Logins.
const (
	LoginWait      = 10 * time.Minute // for the user to finish in the browser
	LoginLock      = 2 * time.Minute  // for a refresh that is under way
	EarlyRefresh   = 2 * time.Second  // that a request whose token is still good waits for the next
	ScopeBytes     = 256
	DemandedScopes = 32 // in one demand, and remembered for one server
	MaskedTokens   = 16 // a server's newest tokens, beside those of its live sessions
)

// Editors' files. Those in TOML have the limits of the config.
const (
	EditorFileBytes = 64 << 20
	EditorValues    = 2_000_000        // in one JSON file
	EditorLock      = 30 * time.Second // to wait for the editor's own lock
	EditorTries     = 10               // edits of a file that the editor keeps writing
	GitTime         = 10 * time.Second
)

// Review and the lock file.
const (
	DiffBytes     = 1 << 20   // of one field; a longer one is shown whole, old and then new
	DiffEdits     = 500       // words and spaces that differ in one field; the same past that
	HintBytes     = 256 << 10 // searched in one definition
	HintsOfAKind  = 8         // in one definition
	LockFileBytes = 256 << 20
	LockNesting   = 64 // in one definition, since each level is indented
)

// PackageListBytes bounds a lock file of npm's or uv's, and what either prints.
const PackageListBytes = 8 << 20

// Desktop notifications.
const (
	NotificationsPerMinute = 6
	NotificationTitleRunes = 80
	NotificationBodyRunes  = 400
)

// Pins.
const (
	PinBytes        = 1 << 20       // one definition
	Pins            = 3 * ListTools // a server's definitions, pinned and pending
	PinFileBytes    = 32 << 20
	PinMemory       = 4_096 // changes taken back, and settled facts of one kind; the oldest are forgotten
	PinReasons      = 20    // given for one breaking change
	PinStepsPerByte = 16    // to compare two input schemas
)

// Retries, loops, tasks and flows.
const (
	JoinAfter   = time.Second     // a repeat that comes sooner is meant
	RetryMemory = 2 * time.Minute // of a call whose answer was not delivered
	RetryCalls  = 256             // of those a session; the oldest are forgotten
	LateResults = 16              // kept for them
	LateBytes   = MessageBytes    // of those results
	LoopWindow  = time.Minute     // in which repeats count, and for which a loop is refused
	LoopAnswers = 100
	LoopCalls   = 128              // different calls between two repeats, at least, that hide no loop
	SerialGrace = 10 * time.Second // that a cancelled call keeps its lane, unless it is answered
	Tasks       = 1_024
	TaskLife    = 24 * time.Hour
	FlowIdle    = time.Hour
)

// Records for a lazy start.
const (
	RecordLife  = 24 * time.Hour
	RecordPages = 64      // a longer list is not recorded
	RecordBytes = 8 << 20 // nor is a larger one
	Records     = 256     // launches of a server, and files of a launch
	RootsWait   = 2 * time.Second
)

// What `unmask` keeps for one server. The values seen last that fit both bounds are always there, and
// never more than twice as much.
const (
	RememberedValues = 4_096
	RememberedBytes  = 2 << 20
)

// Hits is how many values may be masked in one message, and how many runs of hidden text removed.
const Hits = 250_000

// Output schemas. Past one of these a result counts as not checked.
const (
	SchemaBytes       = 256 << 10
	SchemaResultBytes = 8 << 20
	SchemaSteps       = 500_000 // subschemas applied, and faults found, in one result
	SchemaTime        = 2 * time.Second
	SchemaDepth       = 512     // subschemas inside each other, references included
	SchemaNames       = 1_000   // subschemas with an $id or an anchor
	SchemaAddress     = 512     // bytes in the URL of one
	SchemaPattern     = 4 << 10 // bytes in one pattern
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

// Sandboxes.
const (
	LoggedDestinations  = 256 // of one process, in the audit log: that many allowed, and as many refused
	BlockedDestinations = 16  // of one server, in status: the latest
)

// A sandboxed server's proxy.
const (
	EgressConnections = 256             // open at once
	EgressIdle        = 2 * time.Minute // between two requests on one connection
	// for the answer of a host that stops an upload, and for the upload's next piece
	EarlyAnswer    = time.Second
	BrokerMessage  = 4 << 20 // bytes in a WebSocket message from a brokered host, or in base64 after an echo
	BrokerValues   = 16      // of one secret as it is rotated: the newest are masked
	SuggestedHosts = 100     // from the log, in each list of a draft
	Acts           = 200     // of the last day that loosened protection, for status
	WatchedFiles   = 1000    // in one folder that an agent runs code from, which `run` compares
	WatchedBytes   = 4 << 20 // of each
)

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

// Traces.
const (
	TraceQueue     = 2_048 // spans and records that wait for the collector; more are dropped
	TraceBatch     = 512
	TraceTextRunes = 256 // a name in a span or record
	TraceState     = 512 // bytes of a caller's tracestate
	TraceExport    = 10 * time.Second
	TraceFlush     = time.Second // when the daemon stops
)

// The page of `mcpguard ui`.
const (
	PageLink        = 2 * time.Minute  // that its link is good for
	PageIdle        = 30 * time.Minute // without a request, which an open tab makes by itself
	PageLife        = 8 * time.Hour
	PageClosed      = time.Hour // for which its address still says that it is closed
	Pages           = 32        // open at once, and as many closed
	PageConnections = 16        // to one
	PageCards       = 50        // of one kind, and definitions on one card
	PageDiffBytes   = 256 << 10
	PageRecords     = 200 // of the log
	PageTools       = 200 // of one server
)
