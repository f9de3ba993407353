package mgmt

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/model/topology"
)

const (
	sampleInterval = 2 * time.Second
	// watchTime is how long connections are sampled after they were last shown.
	// Asking one for its counts wakes its event loop, so it is not done for nobody.
	watchTime = 10 * time.Minute
	// queuesPerRound bounds the mean cost of a round. Each queue takes about a
	// microsecond, so more of them are sampled less often.
	queuesPerRound = 10_000
	maxCounts      = 14
)

// counts are an object's figures, in the order of a list of names.
type counts [maxCounts]int64

// counters are named counts with their rates. They encode as RabbitMQ's pairs
// of NAME and NAME_details, but for those whose name is empty.
type counters struct {
	names  []string
	counts counts
	rates  [maxCounts]float64
}

type details struct {
	Rate float64 `json:"rate"`
}

// noBreakdown is a list of rates by peer, which RabbitMQ too leaves empty unless its rates_mode is detailed.
type noBreakdown [0]struct{}

func (cs counters) MarshalJSON() ([]byte, error) {
	out := append(make([]byte, 0, 64*len(cs.names)+2), '{')
	for i, name := range cs.names {
		if name == "" {
			continue
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = strconv.AppendInt(append(append(append(out, '"'), name...), `":`...), cs.counts[i], 10)
		out = append(append(append(out, `,"`...), name...), `_details":{"rate":`...)
		out = append(strconv.AppendFloat(out, cs.rates[i], 'f', 1, 64), '}')
	}
	return append(out, '}'), nil
}

// UnmarshalJSON reads what MarshalJSON wrote on another node.
func (cs *counters) UnmarshalJSON(data []byte) error {
	*cs = counters{}
	decoder := json.NewDecoder(bytes.NewReader(data))
	_, err := decoder.Token()
	pair := func(value any) (name string) {
		var key json.Token
		if err == nil {
			key, err = decoder.Token()
		}
		if err == nil {
			err = decoder.Decode(value)
		}
		name, _ = key.(string)
		return name
	}
	for i := 0; i < maxCounts && err == nil && decoder.More(); i++ {
		var d details
		cs.names = append(cs.names, pair(&cs.counts[i]))
		pair(&d)
		cs.rates[i] = d.Rate
	}
	return err
}

func (cs counters) member(name string) (any, bool) {
	name, wantsRate := strings.CutSuffix(name, "_details")
	switch i := slices.Index(cs.names, name); {
	case i < 0 || name == "":
		return nil, false
	case wantsRate:
		return details{cs.rates[i]}, true
	default:
		return cs.counts[i], true
	}
}

// named returns a count and its rate, or zeroes if there is none of that name.
func (cs counters) named(name string) (int64, details) {
	i := slices.Index(cs.names, name)
	if i < 0 {
		return 0, details{}
	}
	return cs.counts[i], details{cs.rates[i]}
}

func (cs *counters) add(other counters) {
	for i := range maxCounts {
		cs.counts[i] += other.counts[i]
		cs.rates[i] += other.rates[i]
	}
}

// meter knows the rates of one kind of object over the last interval. An object
// whose counts are all zero takes no room.
type meter[K comparable] struct {
	mu      sync.Mutex
	samples map[K]*sample
	// sampled is zero if the next round has nothing to compare with.
	sampled time.Time
}

type sample struct {
	counts counts
	rates  [maxCounts]float64
	at     time.Time
}

// round takes the counts that each passes to its argument, and forgets the
// objects that it leaves out. Rounds must not overlap.
func (m *meter[K]) round(now time.Time, each func(note func(K, counts))) {
	seconds := now.Sub(m.sampled).Seconds()
	each(func(key K, current counts) {
		m.mu.Lock()
		defer m.mu.Unlock()
		s := m.samples[key]
		if s == nil {
			if current == (counts{}) {
				return
			}
			s = new(sample)
			if m.samples == nil {
				m.samples = make(map[K]*sample)
			}
			m.samples[key] = s
		}
		for i := 0; i < maxCounts && !m.sampled.IsZero(); i++ {
			s.rates[i] = math.Round(10*float64(current[i]-s.counts[i])/seconds) / 10
		}
		s.counts, s.at = current, now
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, s := range m.samples {
		if !s.at.Equal(now) {
			delete(m.samples, key)
		}
	}
	m.sampled = now
}

func (m *meter[K]) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.samples, m.sampled = nil, time.Time{}
}

// read joins an object's present counts with its sampled rates.
func (m *meter[K]) read(key K, names []string, current counts) counters {
	cs := counters{names: names, counts: current}
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.samples[key]; s != nil {
		cs.rates = s.rates
	}
	return cs
}

type sampler struct {
	messages, churn, process meter[struct{}]
	queues                   meter[uint64] // by ID
	exchanges                meter[*routing.Exchange]
	connections              meter[uint64] // by client ID
	channels                 meter[channelKey]
	consumers                meter[consumerKey]
	// room has the queues that are served here and have consumers. It is replaced, never changed.
	room atomic.Pointer[map[uint64]roomHistory]
	// queuesOwed are those of the last sample that the rounds since have not made up for.
	queuesOwed int
	// watched is when a connection or channel was last shown, in Unix seconds.
	watched atomic.Int64
}

// Run samples rates until ctx ends.
func (a *API) Run(ctx context.Context) {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			a.sample(time.Now())
		}
	}
}

func (a *API) sample(now time.Time) {
	r, state := &a.rates, a.Broker.State()
	r.messages.round(now, func(note func(struct{}, counts)) { note(struct{}{}, a.messageCounts()) })
	r.churn.round(now, func(note func(struct{}, counts)) { note(struct{}{}, a.churnCounts()) })
	r.process.round(now, func(note func(struct{}, counts)) { note(struct{}{}, a.processCounts()) })
	a.sampleQueues(now, state)
	r.exchanges.round(now, func(note func(*routing.Exchange, counts)) {
		for def := range state.Exchanges() {
			if x := a.Broker.Exchange(def.VHost, def.Name); x != nil {
				note(x, exchangeCounts(x))
			}
		}
	})
	a.sampleClients(now)
}

// sampleClients does nothing unless they have been shown lately.
func (a *API) sampleClients(now time.Time) {
	r := &a.rates
	if now.Sub(time.Unix(r.watched.Load(), 0)) > watchTime {
		r.connections.forget()
		r.channels.forget()
		r.consumers.forget()
		return
	}
	connections := a.Sessions.Connections()
	r.connections.round(now, func(note func(uint64, counts)) {
		for i := range connections {
			note(connections[i].ClientID, connectionCounts(&connections[i]))
		}
	})
	r.channels.round(now, func(note func(channelKey, counts)) {
		for _, info := range connections {
			for i := range info.Channels {
				note(channelKey{info.ClientID, info.Channels[i].Number}, channelCounts(&info.Channels[i]))
			}
		}
	})
	r.consumers.round(now, func(note func(consumerKey, counts)) {
		for _, info := range connections {
			for _, ch := range info.Channels {
				for i, k := range ch.Consumers {
					note(consumerKey{channelKey{info.ClientID, ch.Number}, k.Tag}, consumerCounts(&ch.Consumers[i]))
				}
			}
		}
	})
}

// sampleQueues sits out as many rounds as it takes to keep to queuesPerRound.
func (a *API) sampleQueues(now time.Time, state *topology.State) {
	r := &a.rates
	r.queuesOwed = max(r.queuesOwed-queuesPerRound, 0)
	if r.queuesOwed > 0 {
		return
	}
	before, room := *r.room.Load(), make(map[uint64]roomHistory)
	r.queues.round(now, func(note func(uint64, counts)) {
		for def := range state.Queues() {
			r.queuesOwed++
			q := a.Broker.QueueByID(def.ID)
			if q == nil {
				continue
			}
			id, current := def.ID, trafficCounts(q)
			if served := q.Server(); served != nil {
				stats := served.Core().Stats()
				current.setBacklog(stats)
				if stats.Consumers > 0 {
					room[id] = before[id].with(stats.HasRoom)
				}
			}
			note(id, current)
		}
	})
	r.room.Store(&room)
}

func signed(figures ...uint64) (cs counts) {
	for i, n := range figures {
		cs[i] = int64(n)
	}
	return cs
}
