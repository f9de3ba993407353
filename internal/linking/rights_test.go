package linking_test

import (
	"fmt"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// withAnn adds a policymaker who may use the queues "in" and "out", and no exchange.
func withAnn(s *site) *site {
	s.call("PUT users/ann", object{"password": "ann", "tags": "policymaker"})
	s.grantAnn("^$")
	return s
}

func (s *site) grantAnn(write string) {
	s.call("PUT permissions/%2F/ann", object{"configure": "^(in|out)$", "read": "^in$", "write": write})
}

func (s *site) setAsAnn(value object) (status int, answer string) {
	value["reconnect-delay"] = 0.05
	return callAs(s.t, s.HTTPURL, "ann", "PUT "+shovelPath, object{"value": value})
}

func TestLinkHasItsUsersRightsAsTheyAreNow(t *testing.T) {
	t.Parallel()
	s := withAnn(newSite(t))
	s.Send("", s.DurableQueue("secret", nil), "secret")
	s.setAsAnn(object{"src-uri": here, "src-queue": "secret", "dest-uri": here, "dest-queue": "out"})
	s.await(hasFailedFor("read access to queue 'secret' in vhost '/' refused for user 'ann'"))

	s.Send("", s.DurableQueue("in", onceOnly), "1")
	s.setAsAnn(object{"src-uri": here, "src-queue": "in", "dest-uri": here, "dest-queue": "out"})
	s.await(isHeldFor("write access to exchange 'amq.default'"))
	s.grantAnn(".*")
	s.Expect("out", "1")

	s.call("DELETE permissions/%2F/ann", nil)
	s.await(hasFailedFor(`user "ann" may not connect to vhost "/"`))
	s.Send("", "in", "2")
	s.call("DELETE users/ann", nil)
	withAnn(s).await(func(s links.Status) bool { return s.State == links.Stopped })
	assert.Equal(t, 1, s.Depth("in"))
	require.NoError(t, s.server.Links().Restart(t.Context(), event.Actor{}, shovelID, topology.Operator))
	s.Expect("out", "2")
	s.Expect("secret", "secret")
}

func TestLocalURIGivesNoRightsOfAnother(t *testing.T) {
	t.Parallel()
	s := withAnn(newSite(t))
	s.call("PUT vhosts/other", object{})
	for uri, want := range map[string]string{
		"amqp:///other":              `may not connect to vhost \"other\"`,
		"amqp://guest:guest@/other":  `may not connect to vhost \"other\"`,
		"amqp://guest@/":             "needs that user's password",
		"amqp://guest:hunter2@/":     "is wrong",
		"amqp://nobody:hunter2@/%2F": "is wrong",
	} {
		status, answer := s.setAsAnn(object{"src-uri": []string{here, uri}, "src-queue": "in", "dest-uri": here})
		assert.Equal(t, http.StatusBadRequest, status)
		assert.Contains(t, answer, want)
	}
	s.await(isGone)
}

func TestUserIDFromElsewhereNeedsTheRight(t *testing.T) {
	t.Parallel()
	s, other := withAnn(newSite(t)), newSite(t)
	s.grantAnn(".*")
	s.DurableQueue("out", nil)
	signed := amqp.Publishing{UserId: "guest", Body: []byte("1")}
	s.SendMessages("", s.DurableQueue("in", nil), signed, signed)
	s.setAsAnn(object{"src-uri": here, "src-queue": "in", "dest-uri": here, "dest-queue": "out", "src-delete-after": 1})
	assert.Equal(t, "guest", s.Take("out").UserId, "this broker has checked it")
	s.await(isGone)

	s.setAsAnn(object{"src-uri": here, "src-queue": "in", "dest-uri": here, "dest-queue": "out", "dest-publish-properties": object{"user_id": "boss"}})
	s.await(isHeldFor("user_id property set to 'boss'"))
	s.setAsAnn(object{"src-uri": here, "src-queue": "in", "dest-uri": here, "dest-queue": "out", "dest-publish-properties": object{"reply_to": "ann"}})
	s.await(isHeldFor("user_id property set to 'guest'"))
	s.setAsAnn(object{"src-uri": here, "src-queue": "in", "dest-uri": here, "dest-exchange": "amq.fanout"})
	s.await(func(l links.Status) bool {
		return l.Destination.Exchange != nil && isHeldFor("user_id property set to 'guest'")(l)
	})
	other.SendMessages("", other.DurableQueue("in", nil), signed)
	other.call("PUT users/bob", object{"password": "bob", "tags": ""})
	other.call("PUT permissions/%2F/bob", object{"configure": ".*", "read": ".*", "write": ".*"})
	s.setAsAnn(object{"src-uri": "amqp://bob:bob@" + other.Addr, "src-queue": "in", "dest-uri": here, "dest-queue": "out"})
	s.await(isHeldFor("user_id property set to 'guest'"))
}

func TestPasswordIsInNoLogStatusOrHeader(t *testing.T) {
	t.Parallel()
	s, other := newSite(t), newSite(t)
	uri := "amqp://bob:hunter2@" + other.Addr + "?password=hunter2"
	s.setShovel(object{"src-uri": uri, "src-queue": "in", "dest-uri": uri, "dest-queue": "out", "dest-add-forward-headers": true, "reconnect-delay": 0.05})
	failed := s.await(hasFailedFor("cannot connect to the destination: amqp://" + other.Addr + ": ACCESS_REFUSED"))
	other.call("PUT users/bob", object{"password": "hunter2", "tags": ""})
	other.call("PUT permissions/%2F/bob", object{"configure": ".*", "read": ".*", "write": ".*"})
	running := s.await(isRunning)
	other.Send("", "in", "1")
	said := fmt.Sprint(failed, running, other.Take("out").Headers, s.log, other.log, other.call("GET connections", nil))
	assert.Contains(t, said, "Shovel s")
	assert.NotContains(t, said, "hunter2")
}
