// Package web holds the page for operators and reviewers: static files that ask the HTTP API for
// all that they show. They hold nothing of any journal, and so need no token.
package web

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
	"strconv"

	"github.com/taskjournal/taskjournal/internal/app/style"
)

// policy lets the page run its own files and call its own server, and nothing else. It
// requires Trusted Types and allows no policy that makes one, so no string can become markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed index.html
var index []byte

//go:embed static
var static embed.FS

// Files returns a handler for each of the page's files, by its URL's path.
func Files() map[string]http.Handler {
	// The system's table of types may be wrong, and a browser refuses a module of another type.
	types := map[string]string{".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
	files := map[string]http.Handler{
		"/":                file{"text/html", index},
		"/static/look.css": file{types[".css"], []byte(style.Sheet())},
	}
	names, _ := fs.Glob(static, "static/*") // Reading what is embedded cannot fail.
	for _, name := range names {
		content, _ := static.ReadFile(name)
		files["/"+name] = file{types[path.Ext(name)], content}
	}
	return files
}

// file serves one embedded file, with the headers that confine the page.
type file struct {
	mediaType string
	content   []byte
}

func (f file) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	h := w.Header()
	h.Set("Content-Type", f.mediaType+"; charset=utf-8")
	h.Set("Content-Length", strconv.Itoa(len(f.content)))
	h.Set("Content-Security-Policy", policy)
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Referrer-Policy", "no-referrer")
	_, _ = w.Write(f.content) // A write fails only if the client has gone.
}
