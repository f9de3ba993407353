package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/model/definitions"
)

// claimProperty is the client property that holds a claim, as JSON.
const claimProperty = "stowmq_following"

// claim is how a following run shows others which queues it moves. Two in opposite directions
// would pass messages round for ever, and two in one direction would mix their order.
//
// It lies in the properties of a connection, so it needs no permission and ends with its run.
// That connection is to a StowMQ, since RabbitMQ lists connections late or not at all.
type claim struct {
	// IsAtTarget tells which of the run's brokers has the connection.
	IsAtTarget bool     `json:"at_target"`
	VHosts     []string `json:"vhosts,omitempty"`
	Queues     []string `json:"queues,omitempty"`
	Skip       []string `json:"skip,omitempty"`
}

// rival is another run that follows.
type rival struct {
	vhosts    []string
	selection selection
	conflict  error
}

type rivals []rival

// over returns why a queue is another run's, or nil.
func (all rivals) over(queue definitions.Object) error {
	for _, r := range all {
		if (len(r.vhosts) == 0 || slices.Contains(r.vhosts, queue.VHost)) && r.selection.has(queue.Name) {
			return r.conflict
		}
	}
	return nil
}

// makeClaim does nothing while the last one's connection lasts.
func (f *following) makeClaim(ctx context.Context, c *comparison) (err error) {
	if f.claim != nil && !f.claim.IsClosed() {
		return nil
	}
	at := f.target
	if !at.isStowMQ() {
		at = f.source
	}
	text, err := json.Marshal(claim{at == f.target, f.VHosts, f.Queues, f.Skip})
	if err != nil {
		return err
	}
	for name := range c.was.queues { // any vhost will do that has something to move
		if c.now.queues[name] != nil {
			f.claim, err = at.dial(ctx, name.VHost, amqp091.Table{claimProperty: string(text)})
			break
		}
	}
	return err
}

// findRivals returns the runs that this one must not share a queue with. One that does
// not follow may help a following one with a queue, but not work against it.
func (m *migration) findRivals(ctx context.Context) (found rivals, err error) {
	for _, p := range []*peer{m.source, m.target} {
		if !p.isStowMQ() {
			continue
		}
		var connections []struct {
			Name       string     `json:"name"`
			User       string     `json:"user"`
			Label      string     `json:"user_provided_name"`
			Properties amqp.Table `json:"client_properties"`
		}
		if err := p.get(ctx, path("connections")+"?columns=name,user,user_provided_name,client_properties."+claimProperty, &connections); err != nil {
			return nil, fmt.Errorf("%s: list connections: %w", p.flag, err)
		}
		for _, conn := range connections {
			text := conn.Properties.Text(claimProperty)
			var theirs claim
			if conn.Label == p.label || json.Unmarshal([]byte(text), &theirs) != nil {
				continue
			}
			// Any client can set the property, but only an administrator can be a run.
			switch tags, err := p.askTags(ctx, conn.User); {
			case err != nil && !isMissing(err):
				return nil, fmt.Errorf("%s: look up user '%s': %w", p.flag, conn.User, err)
			case err == nil && !slices.Contains(tags, "administrator"):
				continue
			}
			way, isAlike := "the other way", theirs.IsAtTarget == (p == m.target)
			if isAlike {
				way = "the same way"
			}
			if selected, err := newSelection(theirs.Queues, theirs.Skip); err == nil && (m.Follow || !isAlike) {
				found = append(found, rival{theirs.VHosts, selected,
					fmt.Errorf("another run follows it %s, as user '%s' on the connection %s: stop that one first", way, conn.User, conn.Name)})
			}
		}
	}
	return found, nil
}

// checkRivals refuses to start beside one, which thus goes on undisturbed.
func (m *migration) checkRivals(ctx context.Context) error {
	err := m.findConflict(ctx)
	if err != nil && await.Sleep(ctx, disconnectLag) {
		err = m.findConflict(ctx)
	}
	return err
}

func (m *migration) findConflict(ctx context.Context) error {
	found, err := m.findRivals(ctx)
	if err != nil || len(found) == 0 {
		return err
	}
	queues, err := m.listSelected(ctx)
	for _, q := range queues {
		if conflict := found.over(q.object()); conflict != nil && !q.Exclusive {
			return fmt.Errorf("%s cannot be moved, since %w", q.object(), conflict)
		}
	}
	return err
}
