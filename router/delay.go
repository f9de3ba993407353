package router

import (
	"errors"
	"math"
	"strconv"

	"github.com/stowmq/stowmq/internal/amqp"
)

const (
	// DelayHeader holds the milliseconds for which a delayed exchange keeps a message.
	DelayHeader = "x-delay"
	// MaxDelay is the longest that a publisher may ask for: a leap year.
	MaxDelay = 366 * 24 * 60 * 60 * 1000

	delayedTypeArgument = "x-delayed-type"
)

// Routing returns the type by whose rules an exchange matches its bindings,
// which is t unless t is Delayed.
func (t Type) Routing(args amqp.Table) Type {
	if t != Delayed {
		return t
	}
	return Type(args.Text(delayedTypeArgument))
}

// Delay returns the milliseconds that a message's headers ask for. A value that
// is neither a number nor text asks for none. The error, an *amqp.Error, is for
// text that is no whole number, and for a delay over MaxDelay, which is returned too.
func Delay(headers amqp.RawTable) (int64, error) {
	value, _ := headers.Get(DelayHeader)
	delay, _ := value.Int()
	if f, ok := value.Float(); ok && f > 0 {
		delay = int64(min(f, 1<<62))
	} else if scale, digits, ok := value.Decimal(); ok {
		delay = int64(float64(digits) / math.Pow10(int(scale)))
	} else if text, ok := value.Bytes(); ok {
		var err error
		delay, err = strconv.ParseInt(string(text), 10, 64)
		if errors.Is(err, strconv.ErrSyntax) {
			return 0, invalid("invalid %s '%.40s': not a whole number of milliseconds", DelayHeader, text)
		}
	}
	if delay > MaxDelay {
		return delay, invalid("invalid %s '%.40s': longer than a year (%d ms)", DelayHeader, value.Decode(), MaxDelay)
	}
	return delay, nil
}

// SetHolder names the queue that stands in for all of a delayed exchange's
// bindings when a message asks for a delay. No key or binding can reach it. The
// exchange need not exist yet; while it has no holder, such messages go nowhere.
func (r *Router[Q, X]) SetHolder(exchange string, handle Q) {
	r.mu.Lock()
	defer r.finishChange()
	r.holders.put(exchange, &node[Q, X]{id: r.newID(), queue: handle})
}

// ClearHolder undoes SetHolder.
func (r *Router[Q, X]) ClearHolder(exchange string) {
	r.mu.Lock()
	defer r.finishChange()
	r.holders.delete(exchange)
}

// RouteFrom routes a message on from the exchange that held it, whatever
// m.Exchange says. The message must not ask for a delay any more.
func (r *Router[Q, X]) RouteFrom(exchange string, m *Message, res *Result[Q, X]) {
	r.route(m, r.exchanges.get(exchange), nil, res)
}

// hold takes a message that asks for a delay to the exchange's holder, and tells whether it asked.
func (r *Router[Q, X]) hold(exchange string, m *Message, res *Result[Q, X]) bool {
	res.walk.repeatable = false
	var properties amqp.Properties
	m.parseProperties(&properties)
	var delay int64
	delay, res.BadDelay = Delay(properties.Headers())
	if delay <= 0 {
		return false
	}
	if holder := r.holders.get(exchange); holder != nil {
		res.walk.reach(holder)
	}
	return true
}
