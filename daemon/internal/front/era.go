package front

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	probeWait  = 2 * time.Second // before a ping, and again after its answer
	legacyHeld = time.Minute     // then it is asked again, in case it was upgraded
)

// fallBack is a 400 with no code of 2026-07-28 in it, which tells a client to try initialize.
var fallBack = refusal.Refusal{Reason: refusal.Unavailable, Code: mcp.CodeInvalidRequest,
	Text: "this server has not shown that it speaks revision 2026-07-28. The request did not run; open a session " +
		"with initialize."}

// era is what is known of the server behind a token's own session.
type era struct {
	config      *config.Config // it holds only for the launch in this one
	modern      bool
	legacyUntil time.Time
}

func (e era) legacy() bool { return time.Now().Before(e.legacyUntil) }

// reachesModernServer reports whether the request should go on, and answers it if not. A legacy server
// would run many a modern request as if it were its own, so an unknown one is probed first. A client's
// own server/discover serves as the probe.
func (x *exchange) reachesModernServer(v *visit, s *session.Session) bool {
	cfg := x.holder.host.Config()
	v.mu.Lock()
	if v.era.config != cfg && !cfg.SameLaunch(v.era.config, x.holder.origin.Server) {
		v.era = era{}
	}
	known := v.era
	v.mu.Unlock()
	if known.legacy() {
		x.refuse(http.StatusBadRequest, fallBack)
		return false
	} else if known.modern {
		return true
	}
	probe := x.line
	if x.message.Method != mcp.MethodDiscover {
		params := []byte("{" + mirror.Identity(x.message) + "}")
		probe = session.ReadLine(wire.Request([]byte("0"), mcp.MethodDiscover, params), nil)
	}
	if s.Info().PendingRestart {
		cfg = nil // the old process may answer, which says nothing of the next
	}
	answer, err := x.await(v, s, probe)
	why, refused := ownRefusal(answer)
	switch {
	case err != nil:
		x.unprobed(http.StatusServiceUnavailable, refusal.NotSent(err))
	case refused && why.Reason == refusal.OutcomeUnknown: // of the probe, not of the request
		x.unprobed(http.StatusBadRequest,
			refusal.NotSent(errors.New("the server ended while it was asked for its revision")))
	case refused: // some old servers exit on a probe, so initialize is worth a try
		x.unprobed(http.StatusBadRequest, why)
	case !v.learnEra(cfg, answer):
		x.refuse(http.StatusBadRequest, fallBack)
	case probe == x.line:
		x.out.finish(modernStatus(answer.Code()), answer.Raw)
	default:
		return true
	}
	return false
}

// unprobed refuses a request whose server's era could not be found. A call gets a result, for the model to read.
func (x *exchange) unprobed(status int, why refusal.Refusal) {
	if x.message.Method == mcp.MethodCallTool {
		status = http.StatusOK
	}
	x.refuse(status, why)
}

// ownRefusal reads back an error that mcpguard gave in the server's place.
func ownRefusal(answer *mcp.Message) (why refusal.Refusal, refused bool) {
	text, _ := answer.Error.Get("message").Text()
	why.Text = strings.TrimPrefix(text, "mcpguard: ")
	refused = json.Unmarshal(answer.Error.Get("data").Object().Get(refusal.Key).Raw, &why) == nil
	return why, refused
}

// await returns the answer to a probe. It is empty if the server ignores the probe, as some old ones do.
// A ping tells those from one that is slow to start.
func (x *exchange) await(v *visit, s *session.Session, probe *session.Line) (*mcp.Message, error) {
	ask := func(line *session.Line) <-chan *mcp.Message {
		answers := make(chan *mcp.Message, 1)
		s.Receive(line, func(raw []byte) { // if the session has ended, v.over follows
			if answer, err := mcp.Parse(bytes.Clone(raw)); err == nil {
				answers <- answer
			}
		})
		return answers
	}
	ping := session.ReadLine(wire.Request([]byte("1"), mcp.MethodPing, nil), nil)
	defer s.Cancel(ping)
	defer s.Cancel(probe)
	var pong <-chan *mcp.Message
	var ignored <-chan time.Time
	answered, quiet, late := ask(probe), time.After(probeWait), time.After(limits.OwnRequest)
	for none := new(mcp.Message); ; {
		select {
		case answer := <-answered:
			return answer, nil
		case <-quiet:
			pong = ask(ping)
		case answer := <-pong:
			if _, refused := ownRefusal(answer); !refused {
				ignored = time.After(probeWait) // one that has just started may answer in either order
			}
		case <-ignored:
			return none, nil
		case <-late:
			return none, fmt.Errorf("the server %q has not answered in %v; it may still be starting, and "+
				"`mcpguard status` has more",
				x.holder.origin.Server, limits.OwnRequest)
		case <-x.r.Context().Done():
			return none, errClientLeft
		case <-v.over.Done():
			return none, errGone
		}
	}
}

func (v *visit) learnEra(cfg *config.Config, answer *mcp.Message) (modern bool) {
	code := answer.Code()
	modern = answer.Result.Get("supportedVersions").Present() || code == mcp.CodeUnsupportedVersion ||
		code == mcp.CodeMissingCapability
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.era.modern && v.era.config == cfg { // another probe has shown it meanwhile
		return true
	}
	v.era = (era{config: cfg, modern: modern})
	if !modern {
		v.era.legacyUntil = time.Now().Add(legacyHeld)
	}
	return modern
}
