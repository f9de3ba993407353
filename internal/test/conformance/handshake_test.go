package conformance

import (
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

const failureClose = "authentication_failure_close"

var handshakeCases = scenarios{
	"connection.start": func(s *stage) {
		_, start := s.greeted()
		s.Equal([]uint8{0, 9}, []uint8{start.VersionMajor, start.VersionMinor})
		s.ElementsMatch([]string{"ANONYMOUS", "PLAIN", "AMQPLAIN"}, strings.Fields(start.Mechanisms))
		s.Equal("en_US", start.Locales)
		for name, pattern := range map[string]string{
			"cluster_name": ".", "copyright": ".", "information": ".", "platform": ".",
			"product": either(s, product, "^StowMQ$", "^RabbitMQ$"), "version": either(s, product, `^4\.2\.0$`, `^4\.2\.\d+$`),
		} {
			value, _ := start.ServerProperties.Get(name)
			text, _ := value.Text()
			s.Equal(amqp.KindString, value.Kind(), name)
			s.Regexp(pattern, text, name)
		}
		value, _ := start.ServerProperties.Get("capabilities")
		capabilities, _ := value.Table()
		for _, name := range []string{
			"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
			"consumer_priorities", failureClose, "per_consumer_qos", "direct_reply_to",
		} {
			got, _ := capabilities.Get(name)
			s.Equal(amqp.Bool(true), got, name)
		}
	},
	"PLAIN":     logsIn("PLAIN", "\x00guest\x00guest"),
	"ANONYMOUS": logsIn("ANONYMOUS", ""),
	"AMQPLAIN": logsIn("AMQPLAIN", string(amqp.Table{
		{Name: "LOGIN", Value: amqp.String("guest")}, {Name: "PASSWORD", Value: amqp.String("guest")},
	}.AppendRaw(nil))),
	"wrong password": refusesLogin("\x00guest\x00wrong"),
	"unknown user":   refusesLogin("\x00nobody\x00guest"),
	"wrong password without the capability": func(s *stage) {
		s.login("PLAIN", "\x00guest\x00wrong").dropped("^ACCESS_REFUSED - ")
	},
	"unknown mechanism":     func(s *stage) { s.login("NOPE", "", failureClose).dropped("NOPE") },
	"malformed PLAIN":       func(s *stage) { s.login("PLAIN", "guest", failureClose).dropped("PLAIN") },
	"AMQPLAIN without keys": func(s *stage) { s.login("AMQPLAIN", "", failureClose).dropped("AMQPLAIN") },
	"unknown vhost": func(s *stage) {
		w := s.tuned(defaultTuning)
		w.send(0, &amqp.ConnectionOpen{VirtualHost: "nope"})
		w.closedWith(reason{code: 530, detail: "vhost nope not found"})
	},
	"method before login": func(s *stage) {
		w, _ := s.greeted()
		w.send(0, &amqp.ConnectionOpen{VirtualHost: "/"})
		s.skipRabbitMQ(noSilentDrops)
		w.dropped(" - .")
	},
	"channel before connection.open": func(s *stage) {
		w := s.tuned(defaultTuning)
		w.send(1, &amqp.ChannelOpen{})
		s.GreaterOrEqual(expect[*amqp.ConnectionClose](w).ReplyCode, amqp.CommandInvalid)
		w.finishClose()
	},
	"wrong protocol version": func(s *stage) {
		w := s.socket()
		w.write([]byte("AMQP\x00\x00\x09\x09"))
		s.Equal(amqp.ProtocolHeader, w.rest())
	},
	"not AMQP": func(s *stage) {
		w := s.socket()
		w.write([]byte("GET / HT"))
		s.Equal(either(s, protocolHeader, amqp.ProtocolHeader, "AMQP\x03\x01\x00\x00"), w.rest())
	},
	"frame_max too small":   func(s *stage) { s.tuned(tuning(2047, 4095)).dropped("frame_max") },
	"frame_max too large":   func(s *stage) { s.tuned(tuning(2047, defaultFrameMax+1)).dropped("frame_max") },
	"channel_max too large": func(s *stage) { s.tuned(tuning(2048, defaultFrameMax)).dropped("channel_max") },
	"frame_max 4096":        tunesOnlyStowMQ(tuning(2047, 4096)),
	"frame_max 0":           tunesOnlyStowMQ(tuning(2047, 0)),
	"channel_max 0":         tunesOnlyStowMQ(tuning(0, defaultFrameMax)),
	"frame_max 8192":        func(s *stage) { s.getsLargeBody(s.tuned(tuning(2047, 8192)).open()) },
	"channel_max counts channels, not their numbers": func(s *stage) {
		w := s.tuned(tuning(2, defaultFrameMax)).open()
		w.openChannel(3000)
		w.send(2, &amqp.ChannelOpen{})
		w.closedWith(reason{code: 530, detail: "number of channels opened (2) has reached the negotiated channel_max (2)"})
	},
	"a silent client gets heartbeats and is then dropped": func(s *stage) {
		start := time.Now()
		w := s.withHeartbeat(1)
		beats := 0
		for f, ok := w.frame(); ok && f.Type == amqp.FrameHeartbeat; f, ok = w.frame() {
			beats++
		}
		s.Positive(beats)
		s.GreaterOrEqual(time.Since(start), 2*time.Second)
		s.Nil(w.method())
	},
	"any frame counts as a heartbeat": func(s *stage) {
		w := s.withHeartbeat(2)
		for end := time.Now().Add(7 * time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
			w.write(message(s.q, nil, "unroutable"))
		}
		f, _ := w.frame()
		s.Equal(amqp.FrameHeartbeat, f.Type, "a broker that only receives must still send heartbeats")
		w.roundTrip()
	},
	"clean close": func(s *stage) {
		w := s.wire()
		w.write(amqp.AppendHeartbeat(nil), method(1, &amqp.ChannelClose{ReplyCode: 200}))
		expect[*amqp.ChannelCloseOk](w)
		w.openChannel(1)
		w.send(0, &amqp.ConnectionClose{ReplyCode: 200})
		expect[*amqp.ConnectionCloseOk](w)
	},
}

func tuning(channelMax uint16, frameMax uint32) amqp.ConnectionTuneOk {
	return amqp.ConnectionTuneOk{ChannelMax: channelMax, FrameMax: frameMax}
}

func (s *stage) withHeartbeat(seconds uint16) *wire {
	s.t.Helper()
	t := defaultTuning
	t.Heartbeat = seconds
	return s.tuned(t).open()
}

func logsIn(mechanism, response string) func(*stage) {
	return func(s *stage) {
		w := s.login(mechanism, response)
		s.Equal(&amqp.ConnectionTune{ChannelMax: 2047, FrameMax: defaultFrameMax, Heartbeat: 60}, w.method())
		w.send(0, &defaultTuning)
		w.open()
	}
}

func refusesLogin(response string) func(*stage) {
	return func(s *stage) {
		s.login("PLAIN", response, failureClose).closedWith(reason{
			code: 403, detail: "Login was refused using authentication mechanism PLAIN. For details see the broker logfile.",
		})
	}
}

func tunesOnlyStowMQ(t amqp.ConnectionTuneOk) func(*stage) {
	return func(s *stage) {
		w := s.tuned(t)
		if s.stowMQ(tuneLimits) {
			s.getsLargeBody(w.open())
		} else {
			s.Nil(w.method())
		}
	}
}

// getsLargeBody checks that a body published in large frames is split again to fit w's frame size.
func (s *stage) getsLargeBody(w *wire) {
	s.t.Helper()
	sent := string(amqptest.Noise(3, 200_000))
	s.filledQueue(nil, sent, sent)
	_, got := w.get(s.q)
	w.send(1, &amqp.BasicConsume{Queue: s.q, NoAck: true, NoWait: true})
	expect[*amqp.BasicDeliver](w)
	_, delivered := w.content()
	s.Equal([]bool{true, true}, []bool{sent == string(got), sent == string(delivered)}, "bodies are intact")
}
