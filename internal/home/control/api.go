package control

import (
	"encoding/json"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// Greeting says which daemon this is.
type Greeting struct {
	Version string `json:"version"`
	PID     int    `json:"pid"`
	// Nice is above zero for a daemon that inherited a low priority. It can give no server a higher one.
	Nice int `json:"nice,omitempty"`
}

// YieldsTo reports whether the daemon makes way for one of this version and niceness.
func (g Greeting) YieldsTo(release string, nice int) bool {
	return proc.NewerVersion(release, g.Version) || release == g.Version && max(nice, 0) < g.Nice
}

// Op is what a Request asks for.
type Op string

// The operations.
const (
	OpConnect       Op = "connect"        // open a session for Origin, going on from State
	OpStatus        Op = "status"         // reply with Live, which has Access if Decide is set
	OpReload        Op = "reload"         // read the config now
	OpSecretChanged Op = "secret_changed" // restart the servers that hold the secret Name
	OpNewToken      Op = "new_token"      // make a token for Origin that lasts TTL
	OpRevokeToken   Op = "revoke_token"   // end the token whose id is Name
	OpLoginChanged  Op = "login_changed"  // act on Login
	OpRevoke        Op = "revoke"         // take away Access
	OpRestore       Op = "restore"        // give it back
	OpApprovePins   Op = "approve_pins"   // accept the changes of the server Name that have these Digests
	OpUpgrade       Op = "upgrade"        // record that the server Name moves as Via says, and give it these Pins
	OpApprove       Op = "approve"        // let the ticket Name through: once, or its tool for TTL
	OpDeny          Op = "deny"           // decline the ticket Name, or end the grant Name
	OpEnd           Op = "end"            // end the grant Name, or the approval that is not used yet
	OpClearFlow     Op = "clear_flow"     // forget what the agent Name has read, or every agent
	OpPage          Op = "page"           // count a page as open while this connection is, which ends with the daemon
	OpClosedPage    Op = "closed_page"    // likewise, one that only says that it is closed
	OpPageEvent     Op = "page_event"     // record the event Name about Access, with Via as its detail
	OpUnlisted      Op = "unlisted"       // record that a hub at Origin has refused a call to the tool Name
	OpAct           Op = "act"            // record Act
	OpStop          Op = "stop"           // end every session and exit
	OpHandOver      Op = "hand_over"      // exit for a newer Version or a lower Nice, once no call is in flight
)

// Request opens a connection.
type Request struct {
	Op      Op              `json:"op"`
	Version string          `json:"version"`
	Name    string          `json:"name,omitempty"`
	Origin  *Origin         `json:"origin,omitempty"`
	Login   *LoginChange    `json:"login,omitempty"`
	Access  ledger.Access   `json:"access,omitzero"`
	Act     *ledger.Act     `json:"act,omitempty"`
	Digests []string        `json:"digests,omitempty"`
	Pins    json.RawMessage `json:"pins,omitempty"` // a list of pins.Pin
	State   []byte          `json:"state,omitempty"`
	Nice    int             `json:"nice,omitempty"`
	Decide  bool            `json:"decide,omitempty"`
	Via     string          `json:"via,omitempty"` // how the user said so, for the log; a command leaves it empty
	TTL     time.Duration   `json:"ttl,omitempty"`
}

// LoginChange says that a login was stored or removed.
type LoginChange struct {
	Server string `json:"server"`
	Out    bool   `json:"out"`
	Detail string `json:"detail"` // for the audit log
}

// Origin is where a session comes from. The daemon has no folder or environment of its own to give.
type Origin struct {
	Server string   `json:"server"`
	Agent  string   `json:"agent"`
	Cwd    Text     `json:"cwd"`
	Env    TextList `json:"env"`
	Args   TextList `json:"args,omitempty"`
	Umask  int      `json:"umask"`
	Token  string   `json:"token,omitempty"` // the id of the HTTP token, if that is how it came
	// Resources is nil if the shim is older or its system has none. The server then gets the daemon's.
	Resources *proc.Resources `json:"resources,omitempty"`
	// Given names, by server, the variables that editors' entries set. A sandbox lets those in.
	// It is nil if the shim saw no sandbox, and so did not look.
	Given map[string][]string `json:"given,omitzero"`
	// Inspect asks for the lists as the server gives them. Such a session pins nothing and can call nothing.
	Inspect bool `json:"inspect,omitempty"`
	// Trial has such a session start its server with these keys in place of the config's.
	Trial *config.Hardening `json:"trial,omitempty"`
	// Blind has that trial keep from the server its secrets, its data and the network, and let it write nothing.
	Blind bool `json:"blind,omitempty"`
	// Beside is set for an agent behind `run`, to what that can write. Its servers must not be a way out.
	Beside []string `json:"beside,omitempty"`
	// Builtin is set for a hook, which stands for the agent's own tools. Asks says that the agent can ask its user.
	Builtin bool `json:"builtin,omitempty"`
	Asks    bool `json:"asks,omitempty"`
	// Session is set in the daemon, for what a server's process leaves in the log.
	Session string `json:"-"`
}

// What a hook and the daemon say to each other, beside tools/call.
const (
	MethodOutput = "mcpguard/output" // has a built-in tool's params.output masked, and gets it back as result.output
	MethodAsk    = "mcpguard/ask"    // notifies that the call may go only if the user agrees, because of params.why
)

// Text is a string from the operating system. It need not be UTF-8, so it travels as bytes.
type Text []byte

// TextList is several of them.
type TextList []Text

// Texts prepares strings for an Origin.
func Texts(strings []string) TextList {
	list := make(TextList, len(strings))
	for i, text := range strings {
		list[i] = Text(text)
	}
	return list
}

// Strings is the reverse of Texts.
func (l TextList) Strings() []string {
	strings := make([]string, len(l))
	for i, text := range l {
		strings[i] = string(text)
	}
	return strings
}

// Reply answers a Request.
type Reply struct {
	Error string    `json:"error,omitempty"`
	Live  *Live     `json:"live,omitempty"`
	Token *NewToken `json:"token,omitempty"`
	Held  bool      `json:"held,omitempty"` // the call that was approved was still waiting
}

// NewToken is a token as it is shown, once.
type NewToken struct {
	ID      string    `json:"id"`
	Token   string    `json:"token"`
	URL     string    `json:"url"`
	Server  string    `json:"server"`
	Expires time.Time `json:"expires"`
}

// HTTP is the state of the HTTP front.
type HTTP struct {
	URL     string    `json:"url"`               // empty if it does not listen
	Problem string    `json:"problem,omitempty"` // why not
	Tokens  int       `json:"tokens"`
	Refused []Refused `json:"refused"` // since the daemon started, the most frequent first
}

// Refused counts the requests from one origin that were turned away at the door.
type Refused struct {
	Origin string    `json:"origin"`
	Count  int       `json:"count"`
	Reason string    `json:"reason"` // of the last
	Last   time.Time `json:"last"`
}

// Bye ends a session's connection in good order.
type Bye struct {
	HandOver bool   `json:"hand_over"` // a newer daemon is about to listen
	Taken    uint64 `json:"taken"`     // no line after this one was acted on
}

// Live is what only a running daemon knows.
type Live struct {
	Started   time.Time          `json:"started"`
	Successor string             `json:"successor,omitempty"` // the version that waits to take over
	Audit     string             `json:"audit,omitempty"`     // why the log cannot be written
	Traces    string             `json:"traces,omitempty"`    // why they cannot be exported
	Problems  map[string]Problem `json:"problems"`            // by server
	Sessions  []Session          `json:"sessions"`
	HTTP      HTTP               `json:"http"`
	Waiting   []Ticket           `json:"waiting"`
	Grants    []Grant            `json:"grants"`
	Blocked   []Destination      `json:"blocked"`
	Access    []Decision         `json:"access,omitempty"`
	Agents    []Agent            `json:"agents,omitempty"`
	// Outdated has the sandbox, or nil, of each server that still runs under an earlier definition.
	Outdated map[string]*Confinement `json:"outdated"`
	// Unmasked says that stored secrets could not be read, and so cannot be recognised.
	Unmasked bool `json:"unmasked,omitempty"`
	// Unsaved says what could not be stored. Revoked and Flows then stand in for their files.
	Unsaved []string       `json:"unsaved,omitempty"`
	Revoked ledger.Revoked `json:"revoked,omitempty"`
	Flows   []ledger.Mark  `json:"flows,omitempty"`
}

// Destination is a host that a sandboxed server was kept from reaching.
type Destination struct {
	Server  string    `json:"server"`
	Host    string    `json:"host"` // with its port; empty for a file
	Path    string    `json:"path,omitempty"`
	Reason  string    `json:"reason"`
	Allow   string    `json:"allow,omitempty"`   // the line of the config that would allow a host
	Fix     string    `json:"fix,omitempty"`     // the command that opens it
	Caution string    `json:"caution,omitempty"` // what is at stake in that
	Count   int       `json:"count"`
	Last    time.Time `json:"last"`
}

// Confinement is what a server's sandbox enforces on this machine.
type Confinement struct {
	Level    string   `json:"level,omitempty"` // confined or fenced, if all of that holds here
	Enforced []string `json:"enforced"`
	Missing  []string `json:"missing"`  // each with its fix
	Brokered []string `json:"brokered"` // the secrets that the server gets only stand-ins for
}

// Problem is a server's last failure to start or to stay up.
type Problem struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
	// Crash is set when the server ran and then ended, so that the next call may well work.
	Crash bool `json:"crash,omitempty"`
}

// Session describes one session, as `status --json` prints it.
type Session struct {
	ID             string    `json:"id"`
	Server         string    `json:"server"`
	Token          string    `json:"token,omitempty"`
	Client         string    `json:"client"`
	Agent          string    `json:"agent"`
	Folder         string    `json:"folder"`
	Protocol       string    `json:"protocol"`
	Started        time.Time `json:"started"`
	State          string    `json:"state"` // of its server: starting, running or stopped
	PID            int       `json:"pid,omitempty"`
	Tools          int       `json:"tools"`
	InFlight       int       `json:"in_flight"`
	Calls          int       `json:"calls"`
	Refused        int       `json:"refused"`
	Restarts       int       `json:"restarts"`
	PendingRestart bool      `json:"pending_restart"`
	Outbound       bool      `json:"outbound"` // its client holds a tool that sends data out
}

// Ticket is a call that waits for the user's word.
type Ticket struct {
	ID        string          `json:"id"`
	Server    string          `json:"server"`
	Tool      string          `json:"tool"`
	Agent     string          `json:"agent"`
	Client    string          `json:"client"`
	Folder    string          `json:"folder"`
	Args      []string        `json:"args,omitempty"` // that the editor gave the server
	Why       string          `json:"why"`
	Arguments json.RawMessage `json:"arguments"` // whole, with secrets masked
	Since     time.Time       `json:"since"`
	Until     time.Time       `json:"until"`
	Held      bool            `json:"held"` // if not, its agent has stopped waiting, and must call again
}

// Grant lets one agent call one tool, as it was defined then, without being asked.
type Grant struct {
	ID     string    `json:"id"`
	Server string    `json:"server"`
	Tool   string    `json:"tool"`
	Agent  string    `json:"agent"`
	Folder string    `json:"folder"`
	Until  time.Time `json:"until"`
	// Once has the arguments, if only one call with those is approved.
	Once json.RawMessage `json:"once,omitempty"`
}
