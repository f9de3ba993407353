package conformance

import "os"

// A difference is a deliberate departure from RabbitMQ. Its value is the first cell of a row in docs/compatibility.md.
type difference string

const (
	plainErrors      difference = "Error details"
	noSilentDrops    difference = "Refused connections"
	longBody         difference = "Body longer than announced"
	tuneLimits       difference = "Tuning"
	messageSize      difference = "Message size"
	tableDepth       difference = "Table nesting"
	extraFieldTypes  difference = "Field types"
	product          difference = "Product name"
	confirmOrder     difference = "Confirm order"
	headerOrder      difference = "Header order"
	lateSettlement   difference = "Ack on a closed channel"
	protocolHeader   difference = "Foreign protocol"
	exactCounts      difference = "Counts"
	promptTimeout    difference = "Consumer timeout"
	limitOnAnyQueue  difference = "Delivery limit"
	deathCounts      difference = "Republished `x-death`"
	historyReplay    difference = "History replay to an exchange"
	historyOrdering  difference = "History under load"
	builtInExchanges difference = "Plugin exchanges"
	autoAckPrefetch  difference = "Auto-ack under a channel-wide prefetch"

	quorumMaxPriority      difference = "`x-max-priority`"
	quorumGlobalQos        difference = "Channel-wide prefetch"
	quorumDeleteIf         difference = "Conditional delete"
	requeuePosition        difference = "Order of requeued messages"
	requeueUnlimited       difference = "Requeue with no delivery limit"
	exactOverflow          difference = "`reject-publish`"
	quorumRejectToDLX      difference = "`reject-publish-dlx`"
	quorumExclusive        difference = "Exclusive consumers"
	quorumClassicArguments difference = "Arguments of classic queues"
	quorumPrefetchCap      difference = "No prefetch limit"

	deliveryCount10     difference = "A header's `delivery-count`"
	modifiedAnnotations difference = "Annotations of `modified`"

	streamOffsetType difference = "An offset of another type"
	streamHeaders    difference = "Messages in a stream"
	streamLimits     difference = "Limits of a stream"
)

// stowMQ reports whether the broker under test is StowMQ, so that a case can check each side of a difference.
func (s *stage) stowMQ(d difference) bool {
	s.t.Helper()
	page, err := os.ReadFile("../../../docs/compatibility.md")
	s.NoError(err)
	s.Contains(string(page), "| "+string(d)+" |", "docs/compatibility.md must list each difference")
	return !s.rabbitMQ
}

// skipRabbitMQ is for the few cases where RabbitMQ's outcome is too slow or too erratic to check.
func (s *stage) skipRabbitMQ(d difference) {
	s.t.Helper()
	if !s.stowMQ(d) {
		s.t.Skipf("RabbitMQ differs: %s", d)
	}
}

// either returns the value that holds for the broker under test.
func either[T any](s *stage, d difference, stowMQ, rabbitMQ T) T {
	s.t.Helper()
	if s.stowMQ(d) {
		return stowMQ
	}
	return rabbitMQ
}
