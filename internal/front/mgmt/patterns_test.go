package mgmt_test

import (
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stowmq/stowmq/internal/server"
)

func TestPatternsOverLongNames(t *testing.T) {
	const name = "orders_of_the_eastern_warehouse_awaiting_payment_"
	r := newRig(t)
	for i := range 50 {
		r.want(201, fmt.Sprint("PUT queues/%2F/", name, i), `{}`)
	}
	r.want(201, "PUT queues/%2F/"+name+"-dlq", `{}`)

	const filter = "GET queues?page=1&use_regex=true&name="
	page := decode[struct{ Items []struct{ Name string } }](r, r.want(200, filter+url.QueryEscape(`^(\w+\.?)+-DLQ$`), ""))
	r.Len(page.Items, 1)
	r.Contains(r.want(400, filter+url.QueryEscape(`^(?!amq)(\w+\.?)+-dlq$`), "").body, "too long")

	r.want(201, "PUT policies/%2F/p", `{"pattern":"^(\\w+\\.?)+-dlq$","definition":{"max-length":1}}`)
	r.wantJSON("queues/%2F/"+name+"-dlq?columns=policy", `{"policy":"p"}`)
	r.Contains(r.want(400, "PUT policies/%2F/p", `{"pattern":"^(?!amq)(\\w+\\.?)+-dlq$","definition":{"max-length":1}}`).body, "pattern is too slow")
}

func TestPatternsThatProveSlowOnlyLater(t *testing.T) {
	t.Parallel()
	var log lockedBuffer
	r := newRig(t, func(s *server.Server) { s.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
	// No name that it is tried on when it is set begins like this.
	const slow = `^(?=\\d\\D\\d\\D)(\\w+\\.?)+-dlq$`
	name := "1a1a" + strings.Repeat("a", 100)
	r.want(201, "PUT policies/%2F/slow", `{"pattern":"`+slow+`","definition":{"max-length":1}}`)
	for i := range 3 {
		r.want(201, fmt.Sprint("PUT queues/%2F/", name, i), "")
	}
	r.wantJSON("queues?columns=policy", `[{},{},{}]`)
	r.Equal(1, strings.Count(log.String(), "The policy is disabled"))

	r.want(204, "PUT permissions/%2F/guest", `{"configure":"`+slow+`|.*","write":"","read":""}`)
	r.want(401, "DELETE queues/%2F/"+name+"0", "")
	r.Equal(1, strings.Count(log.String(), "Permission is disabled"))
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
