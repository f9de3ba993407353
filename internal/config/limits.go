package config

import (
	"math"
	"strings"
	"time"
)

// Bounds on the limits themselves.
const (
	minFrameMax       = 4096 // the protocol's minimum
	maxFrameMax       = 16 << 20
	maxMessageSizeCap = 512 << 20 // as in RabbitMQ
	maxSize           = 1 << 60
	maxTimeout        = 100 * 365 * 24 * time.Hour
)

var countLimit = orUnlimited(integer(0, math.MaxInt32))

func (l *loader) readLimits() {
	c := &l.cfg
	set(l, &c.Heartbeat, duration(time.Second, 0, math.MaxUint16*time.Second), "heartbeat")
	set(l, &c.HandshakeTimeout, duration(time.Millisecond, time.Millisecond, time.Hour), "handshake_timeout")
	set(l, &c.ProxyProtocol, boolean, "proxy_protocol")
	set(l, &c.TLSHandshakeTimeout, duration(time.Millisecond, 0, maxTimeout), "ssl_handshake_timeout")
	set(l, &c.ConsumerTimeout, orUnlimited(duration(time.Millisecond, 0, maxTimeout)), "consumer_timeout")
	set(l, &c.FrameMax, integer(minFrameMax, maxFrameMax), "frame_max")
	set(l, &c.ChannelMax, integer(0, math.MaxUint16), "channel_max")
	set(l, &c.MaxConnections, countLimit, "connection_max")
	set(l, &c.MaxChannels, countLimit, "channel_max_per_node")
	set(l, &c.MaxConsumers, countLimit, "consumer_max_per_channel")
	set(l, &c.MaxMessageSize, size(1, maxMessageSizeCap), "max_message_size")
	set(l, &c.MaxTransactionSize, size(1, maxSize), "max_transaction_size")
	unfinished := set(l, &c.MaxUnfinishedBytes, size(0, maxSize), "max_unfinished_bytes")
	if c.MaxUnfinishedBytes != 0 && c.MaxUnfinishedBytes < c.MaxMessageSize {
		l.warn(unfinished, "is below max_message_size, so the largest messages cannot be received")
	}
	set(l, &c.TotalMemory, size(0, maxSize), "total_memory_available_override_value")
	l.readThreshold(&c.MemoryWatermark, "vm_memory_high_watermark", size(1, maxSize), fraction(0.001, 1))
	l.readThreshold(&c.DiskFreeLimit, "disk_free_limit", size(0, maxSize), fraction(0, 1000))
}

// readThreshold reads key.absolute, key.relative, and key itself, which takes
// either form. Within one layer absolute beats relative, as in RabbitMQ.
func (l *loader) readThreshold(field *Threshold, key string, bytes func(string) (int64, error), share func(string) (float64, error)) {
	absolute := func(value string) (Threshold, error) {
		n, err := bytes(value)
		return Threshold{Bytes: n}, err
	}
	relative := func(value string) (Threshold, error) {
		f, err := share(value)
		return Threshold{Fraction: f}, err
	}
	either := func(value string) (Threshold, error) {
		if strings.HasSuffix(value, "%") || (strings.Contains(value, ".") && decimalPattern.MatchString(value)) {
			return relative(value)
		}
		return absolute(value)
	}

	var winner Setting
	for _, form := range []struct {
		suffix string
		parse  func(string) (Threshold, error)
	}{{"", either}, {".relative", relative}, {".absolute", absolute}} {
		var t Threshold
		s := set(l, &t, form.parse, key+form.suffix)
		if !s.given() || s.layer < winner.layer {
			continue
		}
		if s.layer == winner.layer {
			l.warn(winner, "has no effect, because "+s.Key+" is set")
		}
		*field, winner = t, s
	}
}
