package oauth2

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/stowmq/stowmq/internal/auth"
)

const (
	// fetchGap keeps tokens with made-up key ids from becoming a flood of requests to the provider.
	fetchGap = time.Second
	// keyLife is how long it takes for a key that the provider has withdrawn to stop working.
	keyLife = 5 * time.Minute
	// outageLife is how long after a failed fetch the known keys are used without waiting for another.
	outageLife = time.Minute
)

var errUnknownKey = auth.DenialError("the token's key is unknown")

// keySet holds the keys of one provider.
type keySet struct {
	provider *providerClient
	static   map[string]*signingKey
	fetching singleflight.Group
	// asked is when the last fetch began. Only a fetch touches it.
	asked time.Time

	mu      sync.Mutex
	fetched map[string]*signingKey
	// These are of the last fetch that ended so.
	succeeded, failed time.Time
}

func newKeySet(p *Provider) (s *keySet, err error) {
	s = &keySet{static: make(map[string]*signingKey)}
	for id, source := range p.Keys {
		s.static[id], err = loadKey(source)
		if err != nil {
			return nil, fmt.Errorf("signing key %q: %w", id, err)
		}
	}
	s.provider, err = newProviderClient(p)
	return s, err
}

// find waits for no longer than auth.DefaultTimeout. While the provider is down, the keys that it has given stay in use.
func (s *keySet) find(ctx context.Context, id string) (*signingKey, error) {
	id = cmp.Or(id, s.provider.DefaultKey)
	if key := s.static[id]; key != nil {
		return key, nil
	}
	if !s.provider.PublishesKeys() {
		return nil, errUnknownKey
	}
	key, isFresh, isOutage := s.lookUp(id)
	if key != nil && isFresh {
		return key, nil
	}
	fetched := s.fetching.DoChan("", s.fetch)
	if key != nil && isOutage {
		return key, nil
	}
	var err error
	select {
	case result := <-fetched:
		err = result.Err
	case <-time.After(auth.DefaultTimeout):
		err = fmt.Errorf("no answer within %v", auth.DefaultTimeout)
	case <-ctx.Done():
		err = ctx.Err()
	}
	switch key, _, _ := s.lookUp(id); {
	case key != nil:
		return key, nil
	case err != nil:
		return nil, fmt.Errorf("fetch the provider's keys: %w", err)
	}
	return nil, errUnknownKey
}

func (s *keySet) lookUp(id string) (_ *signingKey, isFresh, isOutage bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fetched[id], time.Since(s.succeeded) < keyLife, time.Since(s.failed) < outageLife
}

// fetch is shared by all who wait, and so has none of their contexts.
func (s *keySet) fetch() (any, error) {
	time.Sleep(time.Until(s.asked.Add(fetchGap)))
	s.asked = time.Now()

	ctx, cancel := context.WithTimeout(context.Background(), auth.DefaultTimeout)
	defer cancel()
	keys, err := s.download(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.fetched, s.succeeded = keys, s.asked
	} else {
		s.failed = time.Now()
	}
	return nil, err
}

func (s *keySet) download(ctx context.Context) (map[string]*signingKey, error) {
	address := s.provider.Endpoints.Keys
	if address == "" {
		found, err := s.provider.discover(ctx)
		if err != nil {
			return nil, err
		}
		address = found.Keys
	}
	var set struct{ Keys []json.RawMessage }
	if err := s.provider.get(ctx, address, &set); err != nil {
		return nil, err
	}
	if set.Keys == nil {
		return nil, errors.New("the answer is no set of keys")
	}
	keys := make(map[string]*signingKey)
	for _, raw := range set.Keys {
		// A set may have kinds of key that we do not know. A secret that is published is none.
		if key, err := parseJWK(raw); err == nil && !key.isSecret() {
			keys[key.KeyID] = key
		}
	}
	return keys, nil
}
