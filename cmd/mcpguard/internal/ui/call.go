package ui

import (
	"cmp"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
)

// call is one row of the log, and the records that it was made of.
type call struct {
	audit.Record
	Steps []audit.Record
	Next  report.Step
	Now   []control.Decision // for its tool
	Back  url.Values         // the filters that led here
}

var errNoRecord = errors.New("the log has no such record; it may have expired")

// call finds a record by its time, which spares reading the other days, and then the rest of its call.
func (p *page) call(query url.Values, status *report.Status) (c call, err error) {
	read := func(filter audit.Filter, wanted func(audit.Record) bool) (found []audit.Record) {
		reader := audit.Reader{Dir: p.home.Audit(), Filter: filter}
		err = reader.Read(func(record audit.Record) error {
			if wanted(record) {
				found = append(found, record)
			}
			return nil
		})
		return found
	}
	c.Back, _ = url.ParseQuery(query.Get("back")) // what cannot be read is left out
	second, _ := strconv.ParseInt(query.Get("at"), 10, 64)
	at := time.Unix(second, 0)
	c.Steps = read(audit.Filter{Since: at, Until: at.Add(time.Second)}, func(r audit.Record) bool {
		return strconv.FormatUint(r.Seq, 10) == query.Get("seq")
	})
	if len(c.Steps) == 0 {
		return c, errors.Join(err, errNoRecord)
	}
	if one := c.Steps[0]; one.Call != 0 {
		around := audit.Filter{
			Server: one.Server, Session: one.Session, Since: at.AddDate(0, 0, -1), Until: at.AddDate(0, 0, 1),
		}
		if steps := read(around, func(r audit.Record) bool { return r.Call == one.Call }); steps != nil {
			c.Steps = steps
		}
	}
	c.Record = c.Steps[0]
	for _, step := range c.Steps {
		if step.Outcome != "" {
			c.Outcome, c.Reason, c.Duration, c.Why = step.Outcome, step.Reason, step.Duration, cmp.Or(step.Why, c.Why)
		}
	}
	c.Now, c.Next = status.Decisions(c.Server, c.Tool), nextSteps[refusal.Reason(c.Reason)]
	fill := strings.NewReplacer("SERVER", textutil.ShellWord(c.Server), "CONFIG", p.home.Config(),
		"AGENT", textutil.ShellWord(c.Agent))
	c.Next = report.Step{Text: fill.Replace(c.Next.Text), Command: fill.Replace(c.Next.Command)}
	return c, err
}

// nextSteps has what the user can do about each refusal. Its sentence was written for the model.
var nextSteps = map[refusal.Reason]report.Step{
	refusal.Malformed: {Text: "The editor or the server sent what cannot be read safely. Tell its maker."},
	refusal.TooLarge:  {Text: "This limit is fixed. Have the agent send, or ask for, less at a time."},
	refusal.Revoked:   {Text: "What is revoked is on the overview, where you can restore it."},
	refusal.Changed:   {Text: "Read the change, and approve it if it is honest:", Command: "mcpguard review SERVER"},
	refusal.Unlisted: {Text: "If `allow` or `hide` leaves it out, change that in CONFIG. If it is new, reconnect " +
		"the server. This shows which:", Command: "mcpguard tools SERVER"},
	refusal.Rule: {Text: "Unless the sentence names another file, the rule is in CONFIG. Change it there, and try " +
		"the change on past calls:", Command: "mcpguard rules test SERVER"},
	refusal.Secret: {Text: "A stored secret never passes in a call. For any other value, you can name its format " +
		"or this tool under `redact_except` in CONFIG."},
	refusal.Placeholder: {Text: "Make this edit yourself, or give the server `unmask = true` in CONFIG."},
	refusal.Flow: {Text: "Look at the agent's timeline. If nothing there could have misled it, start a new " +
		"conversation, and run:", Command: "mcpguard flow clear AGENT"},
	refusal.Loop:           {Text: "It passes again within a minute. To allow more repeats, raise `loop` in CONFIG."},
	refusal.Rate:           {Text: "Wait, or raise the server's `rate` in CONFIG."},
	refusal.Declined:       {Text: "You said no. After ten minutes, the same call asks again."},
	refusal.NeedsApproval:  {Text: "For ten minutes you can allow it on the overview. The agent must then call again."},
	refusal.Login:          {Text: "Log in, and have the agent call again:", Command: "mcpguard login SERVER"},
	refusal.Unavailable:    {Text: "This shows what keeps the server from working:", Command: "mcpguard status"},
	refusal.Timeout:        {Text: "Check whether it had its effect. To give calls longer, raise `timeout` in CONFIG."},
	refusal.OutcomeUnknown: {Text: "Check whether it had its effect before the agent repeats it."},
}
