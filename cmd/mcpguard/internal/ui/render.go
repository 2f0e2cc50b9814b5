package ui

import (
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/review"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// show answers with one view as HTML, which the shell's script puts in place.
func (p *page) show(w http.ResponseWriter, r *http.Request) {
	name, status := r.PathValue("name"), report.GatherStatus(r.Context(), p.home)
	v := view{Name: name, Status: status, Chores: chores(status)}
	var err error
	switch name {
	case "needs":
		v.Needs, err = p.needs(r.Context(), status)
	case "servers":
		v.Servers, err = p.servers(status)
	case "activity":
		v.Activity, err = p.activity(r.URL.Query())
	case "call":
		v.Call, err = p.call(r.URL.Query())
	default:
		http.Error(w, "There is no such page. Choose one above.", http.StatusNotFound)
		return
	}
	if err != nil {
		v.Problem = err.Error()
	}
	var out strings.Builder
	if err := templates().ExecuteTemplate(&out, "view", v); err != nil {
		http.Error(w, textutil.Escape(err.Error()), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	fmt.Fprint(w, visible(out.String()))
}

// view is what the templates get. Of the last four, only the named one is set.
type view struct {
	Name    string
	Status  *report.Status
	Chores  []report.Need
	Problem string

	Needs    needs
	Servers  []server
	Activity activity
	Call     call
}

// templates have no line breaks or tabs of their own, so every one in their output came from data.
var templates = sync.OnceValue(func() *template.Template {
	all := template.New("").Funcs(template.FuncMap{
		"count": textutil.Count, "title": review.Title, "arguments": review.Arguments, "join": strings.Join,
		"clock": clock, "took": took, "number": number, "cut": textutil.Cut, "hasPrefix": strings.HasPrefix,
		"split": strings.Split, "odd": func(n int) bool { return n%2 == 1 }, "inOrder": inOrder,
	})
	names, _ := fs.Glob(assets, "assets/*.tmpl")
	layout := regexp.MustCompile(`\r?\n\t*`)
	for _, name := range names {
		text, _ := assets.ReadFile(name)
		template.Must(all.New(name).Parse(layout.ReplaceAllString(string(text), " ")))
	}
	return all
})

// visible spells out control, invisible and direction-changing characters. It is given the whole view,
// so that no template can forget it. Blank lines are spelt and not kept, or they could push text out of sight.
func visible(html string) string {
	var out strings.Builder
	for line := range strings.Lines(html) {
		if out.WriteString(textutil.Escape(line)); strings.TrimSpace(line) != "" {
			out.WriteByte('\n')
		}
	}
	return out.String()
}

var rightToLeft = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`[\x{590}-\x{8ff}\x{fb1d}-\x{fdff}\x{fe70}-\x{fefc}\x{10800}-\x{10fff}\x{1e800}-\x{1efff}]+`)
})

// inOrder sets each right-to-left word apart. Otherwise two of them, and what is between, change places.
func inOrder(text string) template.HTML {
	return template.HTML(rightToLeft().ReplaceAllString(template.HTMLEscapeString(text), "<bdi>$0</bdi>")) //nolint:gosec // it is escaped first
}

// clock is a time of day, with the date unless it is today's. Ages would change the page every second.
func clock(t time.Time) string {
	if t = t.Local(); t.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format("Jan 2, 15:04")
}

func took(d time.Duration) string {
	switch {
	case d <= 0:
		return ""
	case d < time.Second:
		return fmt.Sprintf("%.3g ms", min(d.Seconds()*1000, 999))
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

// first is the start of a list, and how many items follow.
func first[T any](list []T, most int) (_ []T, more int) {
	return list[:min(len(list), most)], max(len(list)-most, 0)
}
