package eventlog

import (
	"net/netip"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/event"
)

// In one window, a throttle admits perSource events of one kind from one host, and inAll from all together.
const (
	window    = time.Minute
	perSource = 20
	inAll     = 200
)

// throttle keeps one class of events from flooding the log. It counts those that it holds
// back, and tells of them when its window ends. The log's lock guards it.
type throttle struct {
	class event.Class
	// onEnd has end called.
	onEnd func()

	timer    *time.Timer // nil between windows
	admitted int
	// tallies has at most inAll sources, and the zero one for all that came after those.
	tallies map[source]*tally
	order   []source
}

type source struct {
	kind event.Kind
	way  event.Way
	host string
}

type tally struct {
	admitted, omitted, messages int64
	lastUser, lastName          string
}

func sourceOf(e *event.Event) source {
	if addr, err := netip.ParseAddrPort(e.From); err == nil {
		return source{e.Kind, e.Way, addr.Addr().String()}
	}
	return source{kind: e.Kind, way: e.Way}
}

func (t *throttle) admit(e *event.Event) bool {
	if t.timer == nil {
		t.timer, t.tallies = time.AfterFunc(window, t.onEnd), make(map[source]*tally)
	}
	s := sourceOf(e)
	if t.tallies[s] == nil && t.admitted == inAll {
		s = source{}
	}
	count := t.tallies[s]
	if count == nil {
		count = new(tally)
		t.tallies[s], t.order = count, append(t.order, s)
	}
	if count.admitted < perSource && t.admitted < inAll {
		count.admitted++
		t.admitted++
		return true
	}
	count.omitted++
	count.lastUser, count.lastName = e.User, e.Name
	if e.Messages != nil {
		count.messages += *e.Messages
	}
	return false
}

// end returns an event for each source that had some held back.
func (t *throttle) end() (summaries []event.Event) {
	for _, s := range t.order {
		count := t.tallies[s]
		if count.omitted == 0 {
			continue
		}
		e := event.Event{
			Kind: event.Omitted, Class: t.class, Actor: event.Actor{Way: s.way, From: s.host},
			Details: amqp.Table{event.Number("count", count.omitted), event.Text("last_by", count.lastUser), event.Text("last_name", count.lastName)},
		}
		if s.kind != "" {
			e.Details = append(amqp.Table{event.Text("kind", string(s.kind))}, e.Details...)
		}
		if count.messages > 0 {
			e.Messages = &count.messages
		}
		summaries = append(summaries, e)
	}
	if t.timer != nil {
		t.timer.Stop()
	}
	t.timer, t.admitted, t.tallies, t.order = nil, 0, nil, nil
	return summaries
}
