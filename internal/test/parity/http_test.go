//go:build parity

package parity

import (
	"net/http"
	"testing"

	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

func TestHTTP(t *testing.T) {
	p := startPair(t, proc.Options{})
	d := expectDifferences(t, nil)
	const path = "/api/whoami"
	rabbit, stow := p.rabbit.request(t, http.MethodGet, path, ""), p.stow.request(t, http.MethodGet, path, "")
	if d.compare(path, "status", rabbit.status, stow.status) {
		d.compareJSON(path, rabbit.body, stow.body)
	}
}
