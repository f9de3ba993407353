package conformance

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
)

// malformedCases send what no client should. Each must close that connection, and no other.
func malformedCases() scenarios {
	type frames = [][]byte
	var (
		publish = publishFrame("nowhere")
		qos     = method(1, &amqp.BasicQos{})
		running = reason{code: 504, detail: "unexpected method in connection state running"}
		noSuch  = reason{code: 503, detail: "unimplemented method"}
		orphan  = reason{code: 505, detail: "expected method frame, got non method frame instead"}
		header  = reason{code: 505, detail: "expected content header for class 60, got non content header frame instead"}
		body    = reason{code: 505, detail: "expected content body, got non content body frame instead"}
	)
	cases := scenarios{}
	for name, c := range map[string]struct {
		send frames
		want reason
	}{
		"prefetch size":    {frames{method(1, &amqp.BasicQos{PrefetchSize: 1})}, reason{code: 540, detail: "prefetch_size!=0 (1)"}},
		"channel reopened": {frames{method(1, &amqp.ChannelOpen{})}, reason{code: 504, detail: "second 'channel.open' seen"}},
		"channel not open": {frames{method(2, &amqp.BasicQos{})}, reason{code: 504, detail: "expected 'channel.open'"}},

		"channel method on channel 0":    {frames{method(0, &amqp.BasicQos{})}, running},
		"second connection.open":         {frames{method(0, &amqp.ConnectionOpen{VirtualHost: "/"})}, running},
		"a server's method":              {frames{method(1, &amqp.BasicQosOk{})}, noSuch},
		"connection method on a channel": {frames{method(1, &amqp.ConnectionOpen{VirtualHost: "/"})}, noSuch},
		"header without a publish":       {frames{headerFrame(1)}, orphan},
		"body without a publish":         {frames{frame(amqp.FrameBody, 1, "m")}, orphan},
		"body after an empty message":    {frames{publish, headerFrame(0), frame(amqp.FrameBody, 1, "m")}, orphan},
		"method where a header is due":   {frames{publish, qos}, header},
		"body where a header is due":     {frames{publish, frame(amqp.FrameBody, 1, "m")}, header},
		"method where a body is due":     {frames{publish, headerFrame(2), frame(amqp.FrameBody, 1, "m"), qos}, body},
		"publish where a body is due":    {frames{publish, headerFrame(2), publish}, body},
		"header where a body is due":     {frames{publish, headerFrame(2), headerFrame(2)}, body},
		"header of another class": {
			frames{publish, frame(amqp.FrameHeader, 1, "\x00\x32"+strings.Repeat("\x00", 12))},
			reason{code: 505, detail: "expected content header for class 60, got one for class 50 instead"},
		},
		"heartbeat on a channel": {frames{frame(amqp.FrameHeartbeat, 1, "")}, reason{505, "type 8", ", all octets = <<>>"}},
		"frame too large": {
			frames{frame(amqp.FrameBody, 1, strings.Repeat("x", 140000))[:amqp.FrameHeaderSize]},
			reason{501, "type 3", ", all octets = <<>>: {frame_too_large,140000,131064}"},
		},
		"unknown frame type": {frames{frame(9, 1, "")}, reason{501, "type 9", ", all octets = <<>>: unknown_frame"}},
		"bad end octet": {
			frames{append(frame(amqp.FrameMethod, 1, "\x00\x5a\x00\x0a")[:11], 0)},
			reason{501, "type 1", ", all octets = <<0,90,0,10>>: {invalid_frame_end_marker,0}"},
		},
		"truncated method": {frames{frame(amqp.FrameMethod, 1, "\x00\x32\x00\x0a\x00")}, reason{501, "cannot decode ", "<<0>>"}},
		"name not UTF-8": {
			frames{method(1, &amqp.QueueDeclare{Queue: "\xff\xfe"})}, reason{code: 501, detail: "Malformed UTF-8 in shortstr"},
		},
	} {
		cases[name] = func(s *stage) {
			w := s.wire()
			w.write(c.send...)
			w.closedWith(c.want)
			s.True(s.HasExchange("amq.direct"))
		}
	}

	cases["unknown method"] = func(s *stage) {
		w := s.wire()
		w.write(frame(amqp.FrameMethod, 1, "\x00\x3c\x03\xe7"))
		w.dropped("unknown")
	}
	cases["unknown field type"] = func(s *stage) {
		w := s.wire()
		w.write(declareWithRawArguments(s.q, "\x01k?"))
		w.dropped("unknown field type")
	}
	cases["body longer than announced"] = func(s *stage) {
		s.queue(nil)
		w := s.wire()
		w.write(publishFrame(s.q), headerFrame(1), frame(amqp.FrameBody, 1, "too long"))
		if !s.stowMQ(longBody) {
			w.write(qos)
		}
		s.Contains([]amqp.Code{amqp.UnexpectedFrame, amqp.FrameError}, expect[*amqp.ConnectionClose](w).ReplyCode)
		s.Expect(s.q)
	}
	cases["message too large"] = func(s *stage) {
		s.skipRabbitMQ(messageSize)
		w := s.wire()
		w.write(publish, headerFrame(128<<20+1))
		closed := expect[*amqp.ChannelClose](w)
		s.checkReason(failed("message size 134217729 is larger than configured max size 134217728"),
			int(closed.ReplyCode), closed.ReplyText)
		w.write(frame(amqp.FrameBody, 1, "already on its way"), method(1, &amqp.ChannelCloseOk{}))
		w.openChannel(1)
	}
	cases["tables nested too deep"] = func(s *stage) {
		s.queue(nil)
		w := s.wire()
		w.write(message(s.q, nested(64), "m"))
		w.get(s.q)
		w.write(message(s.q, nested(65), "m"))
		if s.stowMQ(tableDepth) {
			s.Contains(expect[*amqp.ConnectionClose](w).ReplyText, "64")
		} else {
			s.AwaitDepth(s.q, 1)
		}
	}
	for name, payload := range map[string]string{
		"truncated content header": "\x00\x3c\x00",
		"truncated properties":     "\x00\x3c" + strings.Repeat("\x00", 10) + "\x80\x00\x09ab",
	} {
		cases[name] = func(s *stage) {
			s.skipRabbitMQ(noSilentDrops)
			w := s.wire()
			w.write(publish, frame(amqp.FrameHeader, 1, payload))
			w.dropped("^(FRAME|SYNTAX)_ERROR - .")
		}
	}
	cases["socket cut inside a message"] = func(s *stage) {
		s.queue(nil)
		whole := message(s.q, nil, strings.Repeat("x", 3*amqp.MinFrameMax))
		for end := 0; end < len(whole); {
			_, size, err := amqp.ParseFrame(whole[end:], defaultFrameMax)
			s.NoError(err)
			for _, cut := range []int{end, end + size - 1} {
				w := s.wire()
				w.write(whole[:cut])
				w.conn.Close()
			}
			end += size
		}
		s.Send("", s.q, "whole")
		s.Expect(s.q, "whole")
	}
	return cases
}

// nested returns a table that is depth levels deep, counting itself.
func nested(depth int) amqp.RawTable {
	var entries []byte
	for range depth - 1 {
		entries = slices.Concat([]byte("\x01kF"), binary.BigEndian.AppendUint32(nil, uint32(len(entries))), entries)
	}
	return entries
}

// declareWithRawArguments is a queue.declare of a durable queue whose arguments are the given encoded entries.
func declareWithRawArguments(queue, entries string) []byte {
	declare := method(1, &amqp.QueueDeclare{Queue: queue, Durable: true})
	payload := bytes.TrimSuffix(declare[amqp.FrameHeaderSize:len(declare)-1], []byte{0, 0, 0, 0})
	return frame(amqp.FrameMethod, 1, string(binary.BigEndian.AppendUint32(payload, uint32(len(entries))))+entries)
}
