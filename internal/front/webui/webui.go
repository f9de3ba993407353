// Package webui serves the management pages, which are embedded in the binary.
//
// The pages under static/ are plain ES modules with no build step. They hold no data: the browser asks the HTTP API
// for it, with an Authorization header that the page sets itself. There is no cookie for another site to ride on, and
// the content security policy lets nothing run but these files.
//
// To add a page, write a module in static/js/pages and list it in static/js/routes.js. `make check-ui` checks the
// types and `make test-ui` drives the pages in Chromium.
//
// The handler is read-only once built, so any goroutine may call it.
package webui

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed static
var static embed.FS

// Trusted Types with no policy allowed makes innerHTML and its kin throw, so text cannot become markup by mistake.
// Forms are sent by script: with form-action 'none', one whose script failed cannot put a password in a URL.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// signInCallback is where an OAuth 2 provider sends the user back to. The first page takes it from there.
const signInCallback = "/js/oidc-oauth/login-callback.html"

// contentTypes is fixed because the mime package consults the host's tables, and a browser refuses a module that
// arrives with the wrong type.
var contentTypes = map[string]string{
	".css":  "text/css; charset=utf-8",
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

type asset struct {
	body        []byte
	contentType string
	etag        string
}

// site maps URL paths to their assets.
type site map[string]asset

// Handler returns the handler for the UI. Mount it at "/", beside the API at "/api/".
func Handler() http.Handler {
	assets := site{}
	err := fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		body, err := static.ReadFile(name)
		assets[strings.TrimPrefix(name, "static")] = asset{
			body:        body,
			contentType: contentTypes[path.Ext(name)],
			etag:        fmt.Sprintf(`"%x"`, sha256.Sum256(body)),
		}
		return err
	})
	if err != nil {
		panic(err) // the files are part of the binary, so reading them cannot fail
	}
	assets["/"] = assets["/index.html"]
	return assets
}

func (s site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Permissions-Policy", "camera=(), geolocation=(), microphone=()")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Frame-Options", "DENY")

	if r.URL.Path == signInCallback {
		// The address is relative, and so holds under a path prefix too.
		header.Set("Location", "../../?"+r.URL.Query().Encode())
		header.Set("Cache-Control", "no-store")
		w.WriteHeader(http.StatusSeeOther)
		return
	}
	file, ok := s[r.URL.Path]
	if !ok {
		http.NotFound(w, r)
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	// Browsers check back on each load, so an upgrade never mixes old modules with new ones.
	header.Set("Cache-Control", "no-cache")
	header.Set("Content-Type", file.contentType)
	header.Set("ETag", file.etag)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(file.body))
}
