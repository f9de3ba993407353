package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/policy"
)

const none = "none"

// The remedies that several differences share.
const (
	remedySetting  = "give the target's queue the old setting, by a policy or with `stowmq ctl alter_queue`, and go on with --messages-only so that no import undoes it"
	remedyAtRabbit = "if RabbitMQ has the setting, give it to the target's queue by a policy and go on with --messages-only. Otherwise have the clients do without it"
	remedyRoute    = "give the target the exchanges, bindings and queues that the dead letters need, as by leaving none of them out with --queue or --skip"
	remedyLimit    = "give the queue a dead-letter exchange at the target, or lift the limit there with " +
		"`stowmq ctl set_operator_policy -p VHOST --apply-to quorum_queues unlimited PATTERN '{\"delivery-limit\":-1}'`"
)

// remedy chooses the one for the target.
func (c *comparison) remedy(atStowMQ, atRabbitMQ string) string {
	if c.now.rabbit != nil {
		return atRabbitMQ
	}
	return atStowMQ
}

// comparison finds what changes for messages between two layouts.
type comparison struct {
	was, now *layout
	// persistent says that all messages are made so on the way.
	persistent bool
	// own and lost keep what has been worked out, since many queues share a dead-letter route.
	own  map[definitions.Object][]difference
	lost map[[2]*route]bool
}

func newComparison(was, now *layout) *comparison {
	return &comparison{was: was, now: now, own: make(map[definitions.Object][]difference), lost: make(map[[2]*route]bool)}
}

// ofQueue returns the differences of a queue that both layouts have. It is also worse
// off if any queue is that its dead letters may come to.
func (c *comparison) ofQueue(name definitions.Object) []difference {
	found := c.ofQueueAlone(name)
	seen, followed := map[definitions.Object]bool{name: true}, make(map[*route]bool)
	for next := []definitions.Object{name}; len(next) > 0 && c.was.queues[next[0]] != nil; next = next[1:] {
		if harm := harmOf(c.ofQueueAlone(next[0])); harm != "" && next[0] != name {
			return append(slices.Clip(found), worse(fmt.Sprintf("its dead letters may come to queue %q, where %s", next[0].Name, harm), "mend that queue"))
		}
		for _, t := range c.was.queues[next[0]].treatments {
			r := c.was.deadLetterRoute(t)
			if followed[r] {
				continue
			}
			followed[r] = true
			for _, to := range r.queues {
				if !seen[to] {
					seen[to], next = true, append(next, to)
				}
			}
		}
	}
	return found
}

func (c *comparison) ofQueueAlone(name definitions.Object) []difference {
	found, isKnown := c.own[name]
	was, now := c.was.queues[name], c.now.queues[name]
	if isKnown || was == nil || now == nil {
		return found
	}
	for _, doubt := range []error{was.doubt, now.doubt} {
		if doubt != nil {
			found = append(found, worse("its settings cannot be told, since "+doubt.Error(), "compare the two queues yourself"))
		}
	}
	for _, before := range was.treatments {
		for _, after := range now.treatments {
			for _, d := range c.ofTreatments(before, after) {
				if !slices.Contains(found, d) {
					found = append(found, d)
				}
			}
		}
	}
	c.own[name] = found
	return found
}

func (c *comparison) ofTreatments(was, now *treatment) []difference {
	p := pair{comparison: c, was: was, now: now, wasRoute: c.was.deadLetterRoute(was), nowRoute: c.now.deadLetterRoute(now)}
	p.compareLifetimes()
	p.compareLimits()
	p.compareDeadLetters()
	p.compareRequeues()
	p.compareDuplicates()
	p.compareDelivery()
	return p.found
}

// pair is one queue's treatment in each layout.
type pair struct {
	*comparison
	was, now           *treatment
	wasRoute, nowRoute *route
	found              []difference
}

func (p *pair) note(isWorse bool, text, remedy string) {
	p.found = append(p.found, difference{text, remedy, isWorse})
}

// setting notes one whose value changes.
func (p *pair) setting(key, was, now string, isWorse bool) {
	if was == now {
		return
	}
	wasFrom, nowFrom, remedy := p.was.origin(key), p.now.origin(key), remedySetting
	if wasFrom == nowFrom {
		wasFrom = ""
	}
	switch _, isByPolicy := policyValue(p.now.Definition, key); {
	case isWorse && isByPolicy && p.now.Operator != "" && p.now.Operator != p.was.Operator:
		// No policy or argument can lift an operator's limit.
		remedy = fmt.Sprintf("the target's operator policy %q may set this: change it, or remove it with `stowmq ctl clear_operator_policy`. "+
			"If it comes from default_policies, it is there once --definitions-only has run", p.now.Operator)
	case p.was.isContested(key) && p.now.isContested(key):
		remedy = fmt.Sprintf("to let the policy decide, remove x-%s with `stowmq ctl alter_queue` and from the clients' declarations, and go on with --messages-only", key)
	}
	p.note(isWorse, fmt.Sprintf("%s goes from %s%s to %s%s", key, was, wasFrom, now, nowFrom), p.remedy(remedy, remedyAtRabbit))
}

// limit notes a limit that changes, which is for the worse if it gets tighter.
func (p *pair) limit(key string, was, now int64, show func(int64) string) {
	p.setting(key, show(was), show(now), isTighter(was, now))
}

func isTighter(was, now int64) bool { return now != policy.Unset && (was == policy.Unset || now < was) }

func number(n int64) string {
	if n == policy.Unset {
		return none
	}
	return strconv.FormatInt(n, 10)
}

func duration(milliseconds int64) string {
	if milliseconds == policy.Unset {
		return none
	}
	return (time.Duration(milliseconds) * time.Millisecond).String()
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

// compareLifetimes is about what ends a queue, or all its messages at once.
func (p *pair) compareLifetimes() {
	const again = "delete the target's queue and run this again"
	redeclare := p.remedy(again+", or change it with `stowmq ctl alter_queue`", again)
	was, now := p.was.queue, p.now.queue
	if was.Durable && !now.Durable {
		p.note(true, "it is durable, and the target's queue is not", redeclare)
	}
	if !was.AutoDelete && now.AutoDelete || !was.Exclusive && now.Exclusive {
		p.note(true, "the target's queue is deleted when its consumers or its connection go", redeclare)
	}
	switch {
	case was.Type == now.Type:
	case was.Type == policy.Quorum && now.Type == policy.Classic && !p.persistent:
		p.note(true, "the target's queue is classic, so a restart loses the transient messages that a quorum queue keeps", "use --persistent")
	default:
		p.note(false, fmt.Sprintf("its type goes from %s to %s", was.Type, now.Type), "have the clients that declare it name the new type")
	}
	p.limit("expires", p.was.Expires, p.now.Expires, duration)
}

var overflowNames = map[policy.Overflow]string{
	policy.DropHead: "drop-head", policy.RejectPublish: "reject-publish", policy.RejectPublishDeadLetter: "reject-publish-dlx",
}

func (p *pair) compareLimits() {
	p.limit("message-ttl", p.was.MessageTTL, p.now.MessageTTL, duration)
	p.limit("max-length", p.was.MaxLength, p.now.MaxLength, number)
	p.limit("max-length-bytes", p.was.MaxBytes, p.now.MaxBytes, number)
	p.compareStreamLimits()
	if p.now.MaxLength != policy.Unset || p.now.MaxBytes != policy.Unset {
		p.setting("overflow", overflowNames[p.was.Overflow], overflowNames[p.now.Overflow], p.now.Overflow == policy.DropHead)
	}
	if p.was.ignoresExpiration && !p.now.ignoresExpiration {
		p.note(false, "a message's own expiration, which quorum queues ignore before RabbitMQ 3.10, takes effect. A run stops at the first message that has one",
			"have publishers stop setting it, and use --force if those messages may expire")
	}
}

func (p *pair) compareStreamLimits() {
	limit := func(value int64) int64 { return cmp.Or(value, policy.Unset) }
	was, now := p.was.StreamLimits, p.now.StreamLimits
	p.limit("max-age", limit(was.Age.Milliseconds()), limit(now.Age.Milliseconds()), duration)
	p.limit("max-length-bytes", limit(was.Bytes), limit(now.Bytes), number)
	if p.was.keepsSegments && !p.now.keepsSegments && now.IsSet() {
		p.note(false, "the stream's limits are exact, where RabbitMQ also keeps the rest of a segment, which is up to 500 MB by default",
			"raise them at the target if consumers read further back than they say")
	}
}

func (p *pair) compareDeadLetters() {
	routes := [2]*route{p.wasRoute, p.nowRoute}
	isLost, isKnown := p.lost[routes]
	if !isKnown {
		isLost = len(p.wasRoute.queues) > 0 && !p.nowRoute.covers(p.wasRoute)
		p.lost[routes] = isLost
	}
	switch was, now := deadLetterTarget(p.was), deadLetterTarget(p.now); {
	case was != now:
		p.setting("dead-letter-exchange", was, now, isLost || !p.now.DeadLetter)
	case isLost && len(p.nowRoute.queues) == 0:
		p.note(true, fmt.Sprintf("its dead-letter exchange %s routes to no queue at the target", now), remedyRoute)
	case isLost:
		p.note(true, fmt.Sprintf("its dead-letter exchange %s lacks some of its routes at the target", now), remedyRoute)
	}
	if p.was.DeadLetter && p.now.DeadLetter {
		strategies := map[bool]string{false: "at-most-once", true: "at-least-once"}
		p.setting("dead-letter-strategy", strategies[p.was.HoldDeadLetters], strategies[p.now.HoldDeadLetters], p.was.HoldDeadLetters)
	}
}

func deadLetterTarget(t *treatment) string {
	switch {
	case !t.DeadLetter:
		return none
	case t.HasDeadLetterKey:
		return fmt.Sprintf("%q with key %q", t.DeadLetterExchange, t.DeadLetterKey)
	}
	return strconv.Quote(t.DeadLetterExchange)
}

func (p *pair) compareRequeues() {
	// What the brokers count differently by themselves does harm only if a message is then dropped.
	drops, fate := len(p.nowRoute.queues) == 0, "dead-lettered"
	if drops {
		fate = "dropped"
	}
	limit := p.now.DeliveryLimit
	if p.was.DeliveryLimit == policy.Unset && limit != policy.Unset && p.now.origin("delivery-limit") == "" {
		p.note(drops, fmt.Sprintf("it gains a quorum queue's default delivery limit of %d, so a message that is requeued more often is %s", limit, fate),
			p.remedy(remedyLimit, remedyAtRabbit))
	} else {
		p.limit("delivery-limit", p.was.DeliveryLimit, limit, number)
	}
	if p.was.sparesNacks && !p.now.sparesNacks && limit != policy.Unset {
		remedy := remedyLimit
		if p.now.origin("delivery-limit") != "" { // the lowest of several limits holds
			remedy = "give the queue a dead-letter exchange at the target, or raise the limit where it is set" + p.now.origin("delivery-limit") + ", and go on with --messages-only"
		}
		p.note(drops, fmt.Sprintf("basic.nack counts towards its delivery limit of %d, as it does not from RabbitMQ 4.3, so a message that is nacked more often is %s", limit, fate),
			remedy)
	}
	if p.now.requeuesAtBack && !p.was.requeuesAtBack {
		p.note(false, "a requeued message goes behind all others, as in any quorum queue of RabbitMQ that has no delivery limit",
			"if the order matters, set a delivery limit and a dead-letter exchange")
	}
	if p.was.requeuesAtBack && !p.now.requeuesAtBack && p.now.Backoff.Min == 0 {
		p.note(false, "a requeued message returns to its place, and not to the back as in a quorum queue without a delivery limit, so one that always fails stalls a consumer with a prefetch of 1",
			`let the others pass it with the policy key "delayed-retry-min":1000 at the target, or set a delivery limit and a dead-letter exchange`)
	}
	p.setting("delayed-retry-min", backoff(p.was.Backoff), backoff(p.now.Backoff), false)
}

func backoff(b policy.Backoff) string {
	if b.Min == 0 {
		return "no wait after a requeue"
	}
	requeue := "requeue"
	switch {
	case !b.Returned:
		requeue = "reject"
	case !b.Failed:
		requeue = "nack"
	}
	text := fmt.Sprintf("a wait of %s after a %s", duration(b.Min), requeue)
	switch {
	case b.Max <= b.Min || b.Multiplier == 1:
		return text
	case b.Multiplier > 1:
		text += fmt.Sprintf(" that grows %v-fold", b.Multiplier)
	default:
		text += " that grows by as much"
	}
	if b.Max < policy.MaxTTL {
		text += " up to " + duration(b.Max)
	}
	return text
}

func (p *pair) compareDuplicates() {
	was, now := p.was.Deduplication, p.now.Deduplication
	switch {
	case was.On() != now.On():
		// A consumer that retries by publishing a moved message again would lose it.
		p.setting("message-deduplication", onOff(was.On()), onOff(now.On()), now.On())
	case !now.On(), p.was.forgetsAtAck && p.now.forgetsAtAck:
	case p.now.forgetsAtAck:
		p.note(true, "RabbitMQ's plugin also judges the messages that are moved, and drops one whose x-deduplication-header is that of another in the queue",
			"use --force if such messages are duplicates")
	case p.was.forgetsAtAck:
		p.note(false, fmt.Sprintf("a duplicate is dropped for %v after the first, even once that is acked, and message_id is an id too. "+
			"RabbitMQ's plugin forgets an id at the ack, and reads only x-deduplication-header", now.TTL),
			`give a message that is published again a new id, or shorten the time with the policy key "cache-ttl"`)
	default:
		p.setting("cache-ttl", was.TTL.String(), now.TTL.String(), false)
		p.setting("cache-size", strconv.Itoa(was.Size), strconv.Itoa(now.Size), false)
	}
}

// compareDelivery is about who gets which message when. None of it loses any.
func (p *pair) compareDelivery() {
	if was, now := p.was.priorities, p.now.priorities; was != now {
		p.note(false, fmt.Sprintf("the priorities that it tells apart go from %s to %s, so messages that have one may come in another order", was, now),
			p.remedy("if the order matters, declare the queue at the target and in its clients with x-max-priority, which is 0 for none, and go on with --messages-only",
				"if the order matters, declare a classic queue with x-max-priority at the target, and go on with --messages-only"))
	}
	header := func(t *treatment) string {
		if t.GroupHeader == "" {
			return none
		}
		return strconv.Quote(t.GroupHeader)
	}
	p.setting("message-group-header", header(p.was), header(p.now), false)
	p.setting("single-active-consumer", onOff(p.was.SingleActive), onOff(p.now.SingleActive), false)
	if p.was.neverTimesOut && !p.now.neverTimesOut {
		p.note(false, "a consumer that holds a message past the consumer timeout loses its channel, as it does not in a classic queue from RabbitMQ 4.3",
			"raise consumer_timeout in the target's configuration, or by a policy, above the time that the slowest message takes")
	} else {
		p.setting("consumer-timeout", duration(p.was.ConsumerTimeout), duration(p.now.ConsumerTimeout), false)
	}
}
