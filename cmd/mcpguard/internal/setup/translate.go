package setup

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"runtime"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// translation is an editor's entry, divided in three.
type translation struct {
	server  *config.Server    // goes in our config
	secrets map[string]string // go in the keystore, by name

	spellings []editors.Spelling // where the entry has them

	// The editor keeps its placeholders, and hands what they become to the shim.
	args []editors.Value
	env  map[string]editors.Value
	pass []editors.Piece // variables that it must be told to pass on
}

// translate gives the same result for the same entry and name, which is how a second run, and an undo,
// recognise the work of the first.
func translate(entry *editors.Entry, name string) (*translation, error) {
	t := &translation{server: &config.Server{Name: name}, secrets: map[string]string{}, env: map[string]editors.Value{}}
	var err error
	entry = entry.Launched()
	if remote := unwrapRemote(entry); remote != nil {
		maps.Copy(t.env, remote.Env)
		err = t.remote(remote)
	} else if len(entry.URL) > 0 {
		err = t.remote(entry)
		for variable := range t.env {
			if entry.Env[variable] != nil {
				err = fmt.Errorf("it takes %s from its own env; write that value where it is used", variable)
			}
		}
	} else {
		err = t.local(entry)
	}
	if err == nil {
		err = t.server.Validate()
	}
	return t, err
}

func (t *translation) local(entry *editors.Entry) error {
	command, literal := entry.Command.Literal()
	if first := entry.Command; !literal && (first[0].Text == "${userHome}" || first[0].Variable == "HOME") {
		command, literal = first[1:].Literal()
		command = "~" + command
	}
	if !literal {
		return errors.New("its command holds a placeholder, and mcpguard lets no editor choose the program")
	}
	if strings.TrimSpace(command) == "" {
		return errors.New("its command is blank")
	}
	if slices.ContainsFunc(entry.Unset, findsHome) {
		return errors.New("its env takes away the home folder, by which mcpguard finds its own files")
	}
	if slices.ContainsFunc(detect.InArgs(strings.Fields(command)),
		func(spans []detect.Span) bool { return len(spans) > 0 }) {
		return errors.New("its command holds a secret; move its arguments to args")
	}
	t.server.Command = config.Literal(command)

	for _, key := range slices.Sorted(maps.Keys(entry.Env)) {
		value := entry.Env[key]
		spans := detect.InVariable(key, value.Blanked())
		if _, literal := value.Literal(); (!literal || entry.Handles(key)) && len(spans) == 0 && !findsHome(key) {
			t.env[key] = value
			continue
		}
		if t.server.Env == nil {
			t.server.Env = map[string]string{}
		}
		t.server.Env[key] = t.template(key, value, spans, false, t.byNewVariable)
	}
	blanked := make([]string, len(entry.Args))
	for i, arg := range entry.Args {
		blanked[i] = arg.Blanked()
	}
	before := ""
	for i, spans := range detect.InArgs(blanked) {
		arg := t.template(before, entry.Args[i], spans, false, t.byArgument)
		if rest, tilde := strings.CutPrefix(arg, "~"); tilde && entry.ExpandsTilde && entry.Args[i].InHome() {
			arg = homeReference() + rest
		}
		t.server.Args = append(t.server.Args, arg)
		before = entry.Args[i].Raw()
	}
	return nil
}

func homeReference() string {
	if runtime.GOOS == "windows" {
		return "${env:USERPROFILE}"
	}
	return "${env:HOME}"
}

// findsHome reports whether a variable, set for the shim, would send it to another mcpguard home.
func findsHome(variable string) bool {
	return slices.Contains([]string{"HOME", "USERPROFILE", "MCPGUARD_HOME"}, strings.ToUpper(variable))
}

var (
	userInfo   = textutil.LazyRegexp(`^([A-Za-z]+://)([^/?#\x00]*)@`)
	beforePath = textutil.LazyRegexp(`^([^/?#]*//)?[^/?#]*\x00`)
)

func (t *translation) remote(entry *editors.Entry) error {
	address, headers := entry.URL, map[string]editors.Value{}
	maps.Copy(headers, entry.Headers)
	if found := userInfo().FindStringSubmatch(address[0].Text); found != nil && !address[0].Placeholder {
		user, err := url.PathUnescape(found[2])
		if err != nil || headers["Authorization"] != nil {
			return errors.New("its URL holds a user name that cannot become a header")
		}
		if !strings.Contains(user, ":") {
			user += ":"
		}
		login := base64.StdEncoding.EncodeToString([]byte(user))
		headers["Authorization"] = editors.Value{{Text: "Basic " + login}}
		defer func() { // the entry has it in its URL
			for i, s := range t.spellings {
				if s.Text == login {
					t.spellings[i].Form, t.spellings[i].Lead, t.spellings[i].Text = asLogin, found[1], found[2]
				}
			}
		}()
		address = append(editors.Value{{Text: found[1] + address[0].Text[len(found[0]):]}}, address[1:]...)
	}
	if beforePath().MatchString(address.Blanked()) {
		return errors.New("its URL has a placeholder before its path, and mcpguard binds credentials to a fixed " +
			"host; write the host out, and give a login as an Authorization header")
	}
	t.server.URL = t.template("", address, detect.InURL(address.Blanked()), true, t.byVariable)
	// The editor used plain http already; the preview says so.
	t.server.InsecureHTTP = strings.HasPrefix(t.server.URL, "http://") && !t.onLoopback()

	t.server.Headers = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if !strings.EqualFold(name, "Accept") && !strings.EqualFold(name, "Content-Type") { // the transport sets these
			spans := detect.InHeader(name, headers[name].Blanked())
			t.server.Headers[name] = t.template(name, headers[name], spans, false, t.byVariable)
		}
	}
	t.server.Transport = entry.Transport
	if t.server.HasAuthorization() {
		return nil
	}
	return t.client(entry.Client)
}

// client carries over the OAuth client that the editor would log in as.
func (t *translation) client(c editors.Client) error {
	id, known := c.ID.Resolved()
	if !known {
		return errors.New("its OAuth client id is a placeholder with no value here; set it, or write the id out")
	}
	t.server.OAuth = config.OAuth{ClientID: id, Scopes: c.Scopes, Redirect: c.Redirect, Issuer: c.Issuer}
	if id != "" {
		spans := detect.InVariable("client_secret", c.Secret.Blanked())
		t.server.OAuth.ClientSecret = t.template(c.SecretKey, c.Secret, spans, false, t.byVariable)
	}
	return nil
}

func (t *translation) onLoopback() bool {
	origin, err := url.Parse(t.server.Origin())
	return err == nil && hosts.OnLoopback(origin)
}

// hasCredential is false for a remote server whose login, if it has one, is in the editor's hands.
func (t *translation) hasCredential() bool {
	return len(t.secrets) > 0 || config.HasReference(t.server.URL) || t.server.HasAuthorization() ||
		slices.ContainsFunc(slices.Collect(maps.Keys(t.server.Headers)), detect.CredentialName)
}

// template writes a value as our config spells it: secrets and placeholders become references.
// With decode, a secret is stored without its percent-encoding, since filling a url adds that.
func (t *translation) template(
	key string, value editors.Value, spans []detect.Span, decode bool, refer func(editors.Piece) string,
) string {
	text := value.Blanked()
	placeholders := slices.DeleteFunc(slices.Clone(value), func(p editors.Piece) bool { return !p.Placeholder })
	var out strings.Builder
	from := 0
	put := func(start, end int, reference string) {
		before := text[from:start]
		// Dollar signs just before a reference would escape it.
		out.WriteString(config.Literal(before) + before[len(strings.TrimRight(before, "$")):] + reference)
		from = end
	}
	for at := 0; at < len(text); at = max(at+1, from) {
		switch {
		case len(spans) > 0 && spans[0].Start == at:
			written := editors.Spelling{Text: text[at:spans[0].End], Lead: text[from:at], Key: key}
			secret := written.Text
			if decode {
				secret, written.Form = decoded(secret, strings.Contains(text[:at], "?"))
			}
			written.Name = t.secretName(spans[0].Label, secret)
			t.spellings = append(t.spellings, written)
			put(at, spans[0].End, "${secret:"+written.Name+"}")
			spans = spans[1:]
		case text[at] == 0 && len(placeholders) > 0:
			put(at, at+1, refer(placeholders[0]))
			placeholders = placeholders[1:]
		}
	}
	return out.String() + config.Literal(text[from:])
}

// decoded also gives the form that spells the value as it was.
func decoded(text string, query bool) (value, form string) {
	unescape, form := url.PathUnescape, inPath
	if query {
		unescape, form = url.QueryUnescape, inQuery
	}
	value, err := unescape(text)
	switch {
	case err != nil:
		return text, ""
	case spell(form, value) == text:
	case value == text:
		form = ""
	case query:
		form = inStrictQuery
	}
	return value, form
}

func (t *translation) secretName(label, value string) string {
	label = strings.TrimPrefix(cmp.Or(slug(strings.ReplaceAll(strings.ToLower(label), "_", "-"), 48), "secret"),
		strings.ToLower(t.server.Name)+"-")
	base := t.server.Name + "-" + label
	name := base
	for n := 2; t.secrets[name] != "" && t.secrets[name] != value; n++ {
		name = fmt.Sprint(base, "-", n)
	}
	t.secrets[name] = value
	return name
}

func (t *translation) byArgument(placeholder editors.Piece) string {
	t.args = append(t.args, editors.Value{placeholder})
	return fmt.Sprintf("${arg:%d}", len(t.args))
}

// byVariable passes a placeholder in the shim's environment, under its own name where it has one.
func (t *translation) byVariable(placeholder editors.Piece) string {
	name := placeholder.Variable
	switch held, taken := t.env[name]; {
	case placeholder.Text == "":
		t.pass = append(t.pass, placeholder)
	case name == "" || taken && held.Raw() != placeholder.Text:
		return t.byNewVariable(placeholder)
	default:
		t.env[name] = editors.Value{placeholder}
	}
	return "${env:" + name + "}"
}

func (t *translation) byNewVariable(placeholder editors.Piece) string {
	name := "MCPGUARD_VALUE_1"
	for n := 2; t.env[name] != nil; n++ {
		name = fmt.Sprint("MCPGUARD_VALUE_", n)
	}
	t.env[name] = editors.Value{placeholder}
	return "${env:" + name + "}"
}

var notInName = textutil.LazyRegexp(`[^A-Za-z0-9_-]+`)

// slug is what of a text can be in a name of ours. It may be empty.
func slug(text string, most int) string {
	text = strings.Trim(notInName().ReplaceAllString(text, "-"), "-_")
	return strings.TrimRight(text[:min(len(text), most)], "-")
}

func (t *translation) same(other *translation) bool {
	return alike(t.server.Launch, other.server.Launch) && maps.Equal(t.secrets, other.secrets)
}

// alike reports whether two definitions reach one server. One editor may name the transport that another finds out.
func alike(a, b config.Launch) bool {
	if a.Transport == "" || b.Transport == "" {
		a.Transport = b.Transport
	}
	return a.Equal(b)
}
