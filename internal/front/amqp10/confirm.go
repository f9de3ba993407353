package amqp10

import (
	"slices"

	"github.com/stowmq/stowmq/confirm"
	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/model/message"
)

// This file turns the confirms and returns of a link's publishes into outcomes.

// unconfirmed has the delivery ids of a link's publishes that await their outcome, in the order of
// their tags. The link's credit bounds it.
type unconfirmed struct {
	runs  []idRun // from head on
	head  int
	count int
	// returned has the tags of those that no queue has taken, in order.
	returned []uint64
}

// idRun is consecutive delivery ids, which may wrap around.
type idRun struct{ first, count uint32 }

func (u *unconfirmed) add(id uint32) {
	u.count++
	if n := len(u.runs); n > u.head && u.runs[n-1].first+u.runs[n-1].count == id {
		u.runs[n-1].count++
		return
	}
	if u.head > len(u.runs)/2 {
		u.runs, u.head = slices.Delete(u.runs, 0, u.head), 0
	}
	u.runs = append(u.runs, idRun{id, 1})
}

// take removes consecutive ids from the front: at least one, and at most limit.
func (u *unconfirmed) take(limit uint64) idRun {
	front := &u.runs[u.head]
	taken := idRun{front.first, uint32(min(uint64(front.count), limit))}
	front.first, front.count = front.first+taken.count, front.count-taken.count
	if front.count == 0 {
		u.head++
	}
	u.count -= int(taken.count)
	return taken
}

// Return implements endpoint.ChannelProtocol. A queue on another node says late that it has
// not taken a message, so tags need not come in order.
func (l *incomingLink) Return(tag uint64, _ *message.Message) {
	u := &l.unconfirmed
	at, _ := slices.BinarySearch(u.returned, tag)
	u.returned = slices.Insert(u.returned, at, tag)
	if l.target.queue != "" && !l.hasLostQueue {
		// Some libraries take released for success, and would go on sending into the void.
		l.hasLostQueue = true
		l.session.conn.endpoint.Post(func() { // not in the middle of a publish
			l.fail(wire.Errorf(wire.ResourceDeleted, "the queue of '%s' has been deleted", l.address))
		})
	}
}

// Confirm implements endpoint.ChannelProtocol. It sends one disposition for each run of ids with the same outcome.
func (l *incomingLink) Confirm(answer confirm.Confirm) {
	u, returned := &l.unconfirmed, 0
	for tag := answer.Tag + 1 - uint64(answer.Count); tag <= answer.Tag; {
		outcome, end := wire.DescriptorRejected, answer.Tag+1
		if answer.Ack {
			outcome = wire.DescriptorAccepted
		}
		if rest := u.returned[returned:]; len(rest) > 0 && rest[0] == tag {
			outcome, end = wire.DescriptorReleased, tag+1
			returned++
		} else if len(rest) > 0 {
			end = min(end, rest[0])
		}
		ids := u.take(end - tag)
		l.session.sendDisposition(wire.Receiver, ids.first, ids.first+ids.count-1, wire.State{Kind: outcome})
		tag += uint64(ids.count)
	}
	u.returned = slices.Delete(u.returned, 0, returned)
	l.renewCredit()
}
