package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/model/policy"
)

// briefTTL is too short for a backlog to be there still, once publishers have been
// stopped and a run begun, unless the TTL does not hold for it.
const briefTTL = time.Minute

// judge tells how the target would treat the messages that a queue has now, and
// returns an obstacle if that is worse. The destination is the target's latest word.
func (m *migration) judge(ctx context.Context, c *comparison, d *destination, hasBacklog bool) error {
	name := d.object()
	was := c.was.queues[name]
	if was == nil {
		return errors.New("the source has just changed it: run this again")
	}
	c.now.queues[name] = d.layout
	delete(c.own, name)
	found := slices.Clone(c.ofQueue(name))
	for _, t := range was.treatments {
		found = append(found, m.compareClocks(ctx, t, d.treatment(), hasBacklog && len(c.now.deadLetterRoute(d.treatment()).queues) == 0)...)
	}
	m.tell(findingsOf(name, found))
	harm, deadline := harmOf(found), ""
	if harm == "" || m.Force {
		return nil
	}
	if expires := was.treatments[0].Expires; expires != policy.Unset {
		deadline = fmt.Sprintf(", before the source's queue expires after %s without a consumer", duration(expires))
	}
	return fmt.Errorf("the target would treat them worse: %s. Follow the remedy above, or use --force%s", harm, deadline)
}

// compareClocks is about the times that begin anew when a backlog is moved.
func (m *migration) compareClocks(ctx context.Context, was, now *treatment, drops bool) (found []difference) {
	if now.Expires != policy.Unset {
		found = append(found, differs(fmt.Sprintf("the queue expires, with its messages, when it has had no consumer for %s after this run", duration(now.Expires)),
			"start its consumers at the target within that time"))
	}
	if now.MessageTTL == policy.Unset || isTighter(was.MessageTTL, now.MessageTTL) {
		return found
	}
	ttl, inTime := duration(now.MessageTTL), "have its consumers ready at the target"
	if !was.sparesBacklog || !was.hasTTLByPolicy() {
		return append(found, differs(fmt.Sprintf("the TTL of %s starts again for each message that is moved", ttl), inTime))
	}
	// RabbitMQ does not show when a message came, or when a policy was set.
	text := fmt.Sprintf("each message that is moved expires after %s, even one that RabbitMQ keeps for good because it is older than the policy", ttl)
	if drops && m.outlives(ctx, was.queue, time.Duration(now.MessageTTL)*time.Millisecond) {
		return append(found, worse(text+", as these seem to be", "take the TTL off the target's queue and go on with --messages-only, or "+inTime+" and use --force"))
	}
	return append(found, differs(text, inTime))
}

// outlives tells whether there is a sign that a queue of RabbitMQ keeps its messages for longer than ttl.
func (m *migration) outlives(ctx context.Context, q *queue, ttl time.Duration) bool {
	if ttl < briefTTL {
		return true
	}
	var sample struct {
		Oldest int64 `json:"head_message_timestamp"`
	}
	// Without statistics, or a timestamp from the publisher, there is no sign.
	err := m.source.get(ctx, path("queues", q.VHost, q.Name), &sample)
	return err == nil && sample.Oldest > 0 && time.Since(time.Unix(sample.Oldest, 0)) > ttl+statisticsLag
}
