package webui

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var handler = Handler()

func request(t *testing.T, method, target string, header http.Header) *httptest.ResponseRecorder {
	t.Helper()
	r := httptest.NewRequestWithContext(t.Context(), method, target, http.NoBody)
	r.Header = header
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w
}

func TestEveryAnswerCarriesTheSecurityHeaders(t *testing.T) {
	for _, c := range []struct {
		method, target string
		status         int
	}{
		{http.MethodGet, "/", http.StatusOK},
		{http.MethodHead, "/icon.svg", http.StatusOK},
		{http.MethodGet, "/js/", http.StatusNotFound},
		{http.MethodGet, "/../webui.go", http.StatusNotFound},
		{http.MethodPost, "/", http.StatusMethodNotAllowed},
	} {
		w := request(t, c.method, c.target, nil)
		assert.Equal(t, c.status, w.Code, c.target)
		policy := w.Header().Get("Content-Security-Policy")
		assert.Contains(t, policy, "default-src 'none'", c.target)
		assert.Contains(t, policy, "frame-ancestors 'none'", c.target)
		assert.NotContains(t, policy, "unsafe", c.target)
		assert.Equal(t, "nosniff", w.Header().Get("X-Content-Type-Options"), c.target)
	}
}

func TestUnchangedFilesAreNotSentAgain(t *testing.T) {
	cached := http.Header{"If-None-Match": {request(t, http.MethodGet, "/", nil).Header().Get("ETag")}}
	assert.Equal(t, http.StatusNotModified, request(t, http.MethodGet, "/", cached).Code)
	assert.Equal(t, http.StatusOK, request(t, http.MethodGet, "/icon.svg", cached).Code)
}

// With no bundler, nothing else notices a missing file until a browser asks for it.
func TestEveryFileAndWhatItLoadsIsServed(t *testing.T) {
	reference := regexp.MustCompile(`(?:from "|src="|<link [^>]*href=")([^"]+)"`)
	references := 0
	require.NoError(t, fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		target := strings.TrimPrefix(name, "static")
		w := request(t, http.MethodGet, target, nil)
		assert.NotEmpty(t, w.Header().Get("Content-Type"), target)
		for _, match := range reference.FindAllStringSubmatch(w.Body.String(), -1) {
			references++
			loaded := request(t, http.MethodGet, path.Join(path.Dir(target), match[1]), nil)
			assert.Equal(t, http.StatusOK, loaded.Code, "%s loads %s", target, match[1])
		}
		return nil
	}))
	assert.Positive(t, references)
}
