// Package console serves the web console: static files that hold no data and
// call the HTTP API from the browser.
package console

import (
	"embed"
	"net/http"
	"strings"
)

//go:embed assets
var files embed.FS

// Handler serves the files under /assets/, and the one page at every other
// path, where its script picks the view.
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Modules of two releases must not mix after an upgrade.
		w.Header().Set("Cache-Control", "no-cache")
		name := "assets/index.html"
		if strings.HasPrefix(r.URL.Path, "/assets/") {
			name = r.URL.Path
		}
		http.ServeFileFS(w, r, files, name)
	})
}
