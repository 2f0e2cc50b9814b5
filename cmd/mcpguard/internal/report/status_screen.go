package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

// The most rows of each part but the servers, so that the whole fits a screen. --json has them all.
const (
	width       = 80
	needsShown  = 4
	rowsShown   = 3 // of any other list
	agentsShown = 4
)

// screen prints lines. Every string from outside passes termtext in need, table or field.
type screen struct {
	out   io.Writer
	style desktop.Style
}

func (s screen) line(parts ...string) {
	fmt.Fprintln(s.out, strings.TrimRight(strings.Join(parts, ""), " "))
}

// Print shows the report, leading with what needs the user.
func (r *Status) Print(out io.Writer, style desktop.Style) {
	s := screen{out, style}
	if len(r.Needs) == 0 {
		s.line(style.Good("Nothing needs you."))
	} else {
		s.line(style.Bold(style.Warn("Needs you")))
	}
	for _, need := range r.Needs[:min(len(r.Needs), needsShown)] {
		s.need(need)
	}
	s.more(len(r.Needs) - needsShown)

	s.line()
	s.field("Daemon", r.daemonLine())
	if r.HTTP.URL != "" {
		s.field("HTTP", r.HTTP.URL+", loopback only, "+textutil.Count(r.HTTP.Tokens, "token"))
	}
	for _, refused := range r.HTTP.Refused[:min(len(r.HTTP.Refused), rowsShown)] {
		s.field("", fmt.Sprintf("refused %d from origin %s (%s)", refused.Count, textutil.Cut(refused.Origin, 32),
			refused.Reason))
	}
	s.more(len(r.HTTP.Refused) - rowsShown)
	s.field("Keystore", r.keystoreLine())
	if r.Traces != "" {
		s.field("Traces", "go to "+r.Traces)
	}
	r.printSandboxes(s)
	r.printHooks(s)
	r.printProjects(s)
	r.printDecisions(s)
	r.printLoosened(s)
	r.printAgents(s)
	s.field("Last day", r.activityLine())
	for _, record := range r.Activity.Refusals {
		s.field("", fmt.Sprintf("refused %s ago: %s %s (%s)", age(record.Time), record.Server,
			textutil.Cut(cmp.Or(record.Tool, record.Event), 30), record.Reason))
	}
	for _, record := range r.Activity.AfterCancel {
		s.field("", fmt.Sprintf("finished after cancel %s ago: %s %s", age(record.Time), record.Server, record.Tool))
	}

	s.line()
	if len(r.Servers) == 0 {
		if !r.Unreadable {
			s.line("No servers yet. Move your editors' servers here: ", style.Bold("mcpguard setup"))
			s.line("Or add one: ", style.Bold("mcpguard add NAME -- COMMAND"))
		}
		return
	}
	s.table([]string{"SERVER", "STATE", "TOOLS", "PROTECTION", "VERSION", "CREDENTIALS"}, r.serverRows(),
		len(r.Servers))
	if len(r.Sessions) > 0 {
		s.line()
		s.table([]string{"CLIENT", "CALLS", "REFUSED", "SERVERS", "FOLDER"}, r.agentRows(), agentsShown)
	}
}

func (r *Status) printDecisions(s screen) {
	var revoked, changed, upgrades, grants []string
	for _, access := range r.Revoked {
		revoked = append(revoked, cmp.Or(strings.TrimSpace(access.Server+" "+access.Tool), "everything"))
	}
	for _, server := range r.Servers {
		if server.Changed > server.Withheld {
			changed = append(changed, server.Name)
		}
		if p := server.Package; p != nil && p.Upgrade == p.Version && p.Locked {
			upgrades = append(upgrades, server.Name+"'s dependencies")
		} else if p != nil && p.Upgrade != "" {
			upgrades = append(upgrades, server.Name+" "+p.Upgrade)
		}
	}
	for _, g := range r.Grants {
		id := g.ID
		if g.Once != nil {
			id += ", once,"
		}
		grants = append(grants, fmt.Sprintf("%s until %s: %s %s, to %s", id, g.Until.Local().Format("15:04"),
			g.Server, g.Tool, g.Agent))
	}
	if revoked != nil {
		s.field("Revoked", strings.Join(revoked, ", "))
	}
	if changed != nil {
		s.field("Changed", "served as approved, see `mcpguard review`: "+strings.Join(changed, ", "))
	}
	if upgrades != nil {
		s.field("Upgrades", fmt.Sprintf("%d for `mcpguard upgrade`: %s", len(upgrades), strings.Join(upgrades, ", ")))
	}
	for _, grant := range grants[:min(len(grants), rowsShown)] {
		s.field("Granted", grant)
	}
	s.more(len(grants) - rowsShown)
}

func (r *Status) daemonLine() string {
	if !r.Daemon.Running {
		return "not running; it starts when an editor connects"
	}
	if r.Daemon.Started.IsZero() {
		return fmt.Sprintf("pid %d, and does not answer", r.Daemon.PID)
	}
	return fmt.Sprintf("running for %s, pid %d, %s", age(r.Daemon.Started), r.Daemon.PID, r.Daemon.Version)
}

func (r *Status) keystoreLine() string {
	stored := 0
	for _, secret := range r.Keystore.Secrets {
		if secret.Source != secrets.SourceMissing && secret.Source != secrets.SourceCommand {
			stored++
		}
	}
	switch r.Keystore.Kind {
	case "os":
		return "OS keychain, " + textutil.Count(stored, "secret")
	case "file":
		return "file, " + textutil.Count(stored, "secret") + "; encrypted, but its key lies beside it"
	}
	return "none yet; `mcpguard secret set NAME` chooses one"
}

func (r *Status) activityLine() string {
	text := fmt.Sprintf("%s passed, %d refused", textutil.Count(r.Activity.Calls, "call"), r.Activity.Refused)
	if r.Activity.Partial {
		text += fmt.Sprintf(", in the newest %d records", recordsRead)
	}
	return text
}

func (r *Status) serverRows() [][]string {
	order := []string{"revoked", "failing", "pending", "starting", "running", "idle"}
	servers := slices.Clone(r.Servers)
	slices.SortStableFunc(servers, func(a, b Server) int {
		return slices.Index(order, a.State) - slices.Index(order, b.State)
	})
	var rows [][]string
	for _, s := range servers {
		tools := "-"
		if s.Tools > 0 {
			tools = strconv.Itoa(s.Tools)
		}
		rows = append(rows, []string{s.Name, s.State, tools, s.Protection, s.version(), s.credentials()})
	}
	return rows
}

// version is what the server is held to.
func (s Server) version() string {
	switch {
	case s.Package == nil:
		return "-"
	case s.Package.Locked:
		return s.Package.Version
	}
	return "not locked"
}

// credentials puts the scopes that will lapse first, since the end of a long row is cut.
func (s Server) credentials() string {
	held := s.Secrets
	if login := s.Login; login != nil && login.LoggedIn {
		scopes := strings.Join(login.Scopes, " ")
		if len(login.Wider) > 0 {
			scopes = fmt.Sprintf("%s until %s; %s", strings.Join(login.Wider, " "),
				login.WiderUntil.Local().Format("15:04"), scopes)
		}
		held = append([]string{strings.TrimRight("login: "+scopes, ":; ")}, held...)
	}
	return cmp.Or(strings.Join(held, ", "), "-")
}

// agentRows has a row an editor, since each has a session for every server.
func (r *Status) agentRows() [][]string {
	type agent struct {
		client, folder string
		calls, refused int
		servers        []string
	}
	var agents []*agent
	byName := map[string]*agent{}
	for _, session := range r.Sessions {
		a := byName[session.Agent]
		if a == nil {
			a = &agent{folder: session.Folder}
			byName[session.Agent], agents = a, append(agents, a)
		}
		a.client = cmp.Or(a.client, session.Client)
		a.calls, a.refused, a.servers = a.calls+session.Calls, a.refused+session.Refused, append(a.servers,
			session.Server)
	}
	var rows [][]string
	for _, a := range agents {
		rows = append(rows, []string{
			cmp.Or(a.client, "-"), strconv.Itoa(a.calls), strconv.Itoa(a.refused),
			strings.Join(slices.Compact(a.servers), ", "), a.folder,
		})
	}
	return rows
}

func (s screen) need(need Need) {
	text := need.Text
	if need.Server != "" && !strings.Contains(text, strconv.Quote(need.Server)) {
		text = need.Server + ": " + text
	}
	// Not wrapped here: a command in it must stay whole for copying.
	s.line("  ", s.style.Warn("!"), " ", textutil.Escape(cutMiddle(text, 5*width)))
	if need.Fix != "" {
		s.line("    ", s.style.Bold(textutil.Escape(need.Fix)))
	}
}

// cutMiddle keeps a long text's start, which is the cause, and its end, which is the fix.
func cutMiddle(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit/2]) + "…" + string(runes[len(runes)-limit/2:])
	}
	return text
}

func (s screen) field(name, text string) {
	const indent = 10
	s.line(s.style.Dim(fmt.Sprintf("%-*s", indent, name)), textutil.Line(text, width-indent))
}

func (s screen) table(header []string, rows [][]string, most int) {
	const cellWidth = 24
	shown := append([][]string{slices.Clone(header)}, rows[:min(len(rows), most)]...)
	used := 0
	for column := range header {
		limit, widest := cellWidth, 0
		if column == len(header)-1 {
			limit = max(width-used, 8)
		}
		for _, row := range shown {
			row[column] = textutil.Line(row[column], limit)
			widest = max(widest, utf8.RuneCountInString(row[column]))
		}
		for i, row := range shown {
			padding := strings.Repeat(" ", widest+2-utf8.RuneCountInString(row[column]))
			row[column] = s.paint(i == 0, header[column], row[column]) + padding
		}
		used += widest + 2
	}
	for _, row := range shown {
		s.line(row...)
	}
	s.more(len(rows) - most)
}

func (s screen) paint(isHeader bool, column, cell string) string {
	switch {
	case isHeader:
		return s.style.Dim(cell)
	case column != "STATE" || cell == "idle":
		return cell
	case cell == "running":
		return s.style.Good(cell)
	case cell == "pending" || cell == "starting":
		return s.style.Warn(cell)
	}
	return s.style.Bad(cell)
}

func (s screen) more(hidden int) {
	if hidden > 0 {
		s.line(s.style.Dim(fmt.Sprintf("  and %d more: mcpguard status --json", hidden)))
	}
}

func age(since time.Time) string {
	switch d := max(time.Since(since), 0); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
}
