package ui

import (
	"embed"
	"errors"
	"net/http"

	"github.com/mcpguard/mcpguard/auth"
)

//go:embed assets
var assets embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// handler is the whole door. Without the session's credential there is only the shell, which holds no data.
func (p *page) handler() http.Handler {
	mux := http.NewServeMux()
	asset := func(pattern, name, kind string) {
		mux.HandleFunc("GET "+pattern, func(w http.ResponseWriter, _ *http.Request) {
			content, _ := assets.ReadFile("assets/" + name)
			w.Header().Set("Content-Type", kind+"; charset=utf-8")
			_, _ = w.Write(content)
		})
	}
	asset("/{$}", "shell.html", "text/html")
	asset("/page.css", "page.css", "text/css")
	asset("/page.js", "page.js", "text/javascript")
	asset("/icon.svg", "icon.svg", "image/svg+xml")
	mux.HandleFunc("POST /sign-in", p.signIn)
	guarded := func(pattern string, serve http.HandlerFunc) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if p.admits(r) {
				serve(w, r)
			} else {
				http.Error(w, "This page's session has ended.", http.StatusUnauthorized)
			}
		})
	}
	guarded("POST /sign-out", p.signOut)
	guarded("GET /view/{name}", p.show)
	guarded("POST /do/{name}", p.act)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
			"Referrer-Policy": "same-origin", "Cache-Control": "no-store", "Content-Type": "text/plain; charset=utf-8",
		} {
			w.Header().Set(name, value)
		}
		// The browser comes from the file that `mcpguard ui` gave it, which counts as another site.
		arriving := r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
		if err := auth.CheckOrigin(r, nil); err == nil || arriving && errors.Is(err, auth.ErrForeignOrigin) {
			mux.ServeHTTP(w, r)
		} else {
			http.Error(w, "Only mcpguard's own page may ask this.", http.StatusForbidden)
		}
	})
}
