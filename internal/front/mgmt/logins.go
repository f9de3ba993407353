package mgmt

import (
	"sync"

	"github.com/stowmq/stowmq/internal/auth"
)

// loginCounts are a node's logins of one protocol.
type loginCounts struct {
	Protocol  string `json:"protocol"`
	All       uint64 `json:"auth_attempts"`
	Failed    uint64 `json:"auth_attempts_failed"`
	Succeeded uint64 `json:"auth_attempts_succeeded"`
}

// loginBaseline is where the counts stood when they were last reset. The
// broker's own go on, since they are metrics too.
type loginBaseline struct {
	mu         sync.Mutex
	amqp, http loginCounts
}

type loginRequest struct{ Reset bool }

func (a *API) countLogins(request loginRequest) []loginCounts {
	since := func(protocol string, baseline *loginCounts, attempts *auth.Attempts) loginCounts {
		now := loginCounts{Failed: attempts.Failed.Load(), Succeeded: attempts.Succeeded.Load()}
		if request.Reset {
			*baseline = now
		}
		failed, succeeded := now.Failed-baseline.Failed, now.Succeeded-baseline.Succeeded
		return loginCounts{protocol, failed + succeeded, failed, succeeded}
	}
	b := &a.loginBaseline
	b.mu.Lock()
	defer b.mu.Unlock()
	return []loginCounts{since("amqp091", &b.amqp, &a.Broker.Logins.AMQP), since("http", &b.http, &a.Broker.Logins.HTTP)}
}

func listLogins(c *call) error {
	counts, err := loginsService.askNamed(c, loginRequest{})
	if err != nil {
		return err
	}
	return list(c, counts, itself)
}

// listLoginsBySource answers as RabbitMQ does unless it is told to track sources.
func listLoginsBySource(c *call) error {
	if err := c.checkNode(); err != nil {
		return err
	}
	return listNothing(c)
}

func resetLogins(c *call) error {
	_, err := loginsService.askNamed(c, loginRequest{Reset: true})
	return c.done(false, err)
}

func hashPassword(c *call) error {
	return c.show(map[string]string{"ok": auth.HashPassword(c.params["password"])})
}
