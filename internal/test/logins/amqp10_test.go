package logins

import (
	"testing"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestATokenIsRenewedByManagementOverAMQP10(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	r := start(t, i.conf)
	request := amqptest.Dial10(t, r.url(login{"anyone", i.token("mq.configure:*/old", nil).password}, "")).Manager()
	renew := func(with login) error { return request("PUT", "/auth/tokens", []byte(with.password)) }
	declare := func(name string) error { return request("PUT", "/queues/"+name, map[string]any{}) }
	r.ErrorContains(declare("new"), "403")
	r.NoError(renew(i.token("mq.configure:*/new", nil)))
	r.NoError(declare("new"))
	r.ErrorContains(declare("old"), "403")
	r.ErrorContains(renew(i.token(everything, claims{"sub": "bob"})), "Secret update failed")
	r.Error(declare("new"))
}
