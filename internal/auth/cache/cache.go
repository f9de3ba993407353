// Package cache remembers the answers of a login back end for a while. It keeps no
// password, and no failure to answer. Any goroutine may call it.
package cache

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/stowmq/stowmq/internal/auth"
)

// maxAnswers bounds the logins, and the permissions, that are remembered. Each kind has its
// own table, so that a client with ever new routing keys pushes out nobody's login.
const maxAnswers = 32768

// Options configure a cache.
type Options struct {
	TTL time.Duration
	// Refusals has denials remembered too.
	Refusals bool
}

// Backend implements auth.Backend.
type Backend struct {
	auth.Backend
	options        Options
	secret         string
	logins, checks *lru.Cache[key, answer]
}

type key [sha256.Size]byte

type answer struct {
	principal     auth.Principal
	needsPassword bool
	denial        error
	until         time.Time
}

// New returns a back end that answers as behind has.
func New(behind auth.Backend, options Options) *Backend {
	b := &Backend{Backend: behind, options: options, secret: rand.Text()}
	b.logins, _ = lru.New[key, answer](maxAnswers) // fails only for a size below 1
	b.checks, _ = lru.New[key, answer](maxAnswers)
	return b
}

// Login implements part of auth.Backend.
func (b *Backend) Login(ctx context.Context, c auth.Credentials) (auth.Principal, error) {
	question := fmt.Sprintf("%q %q %d", c.Name, c.Password, c.Proof)
	if first := c.Authenticated; first != nil {
		question += fmt.Sprintf(" %q", first.Tags)
	}
	a := b.recall(b.logins, question, func() answer {
		p, err := b.Backend.Login(ctx, c)
		needsPassword := p.Password != ""
		p.Password = ""
		return answer{principal: p, needsPassword: needsPassword, denial: err}
	})
	if a.needsPassword {
		a.principal.Password = c.Password
	}
	return a.principal, a.denial
}

// Check implements part of auth.Backend.
func (b *Backend) Check(ctx context.Context, p *auth.Principal, r auth.Request) error {
	question := fmt.Sprintf("%q %q %q %t %#v", p.Name, p.Tags, p.DN, p.Password != "", r)
	if r.Resource == auth.VHost {
		question += p.From.Addr().String() // which an HTTP service is told
	}
	return b.recall(b.checks, question, func() answer { return answer{denial: b.Backend.Check(ctx, p, r)} }).denial
}

func (b *Backend) recall(table *lru.Cache[key, answer], question string, ask func() answer) answer {
	mac := hmac.New(sha256.New, []byte(b.secret))
	mac.Write([]byte(question))
	k, asked := key(mac.Sum(nil)), time.Now()
	if a, ok := table.Get(k); ok && asked.Before(a.until) {
		return a
	}
	a := ask()
	if a.denial == nil || b.options.Refusals && auth.IsDenial(a.denial) {
		a.until = asked.Add(b.options.TTL)
		table.Add(k, a)
	}
	return a
}
