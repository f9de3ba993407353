package conformance

import (
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

const defaultFrameMax = 131072

var defaultTuning = amqp.ConnectionTuneOk{ChannelMax: 2047, FrameMax: defaultFrameMax}

// wire is a client that sends and reads single frames, for what a client library will not do or does not show.
type wire struct {
	s        *stage
	conn     net.Conn
	unread   []byte
	frameMax int // a larger frame from the broker fails the case
}

// socket connects and sends nothing.
func (s *stage) socket() *wire {
	s.t.Helper()
	uri, err := amqp091.ParseURI(s.url)
	s.NoError(err)
	conn, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)))
	s.NoError(err)
	s.t.Cleanup(func() { conn.Close() })
	s.NoError(conn.SetDeadline(time.Now().Add(amqptest.Patience)))
	return &wire{s: s, conn: conn, frameMax: defaultFrameMax}
}

// greeted connects and returns the broker's connection.start.
func (s *stage) greeted() (*wire, *amqp.ConnectionStart) {
	s.t.Helper()
	w := s.socket()
	w.write([]byte(amqp.ProtocolHeader))
	return w, expect[*amqp.ConnectionStart](w)
}

// login connects and answers connection.start, announcing the given capabilities.
func (s *stage) login(mechanism, response string, capabilities ...string) *wire {
	s.t.Helper()
	var announced amqp.Table
	for _, name := range capabilities {
		announced.Set(name, amqp.Bool(true))
	}
	w, _ := s.greeted()
	w.send(0, &amqp.ConnectionStartOk{
		ClientProperties: table("capabilities", amqp.TableValue(announced)),
		Mechanism:        mechanism, Response: response, Locale: "en_US",
	})
	return w
}

// tuned logs in and answers connection.tune.
func (s *stage) tuned(tuning amqp.ConnectionTuneOk, capabilities ...string) *wire {
	s.t.Helper()
	w := s.login("PLAIN", "\x00guest\x00guest", capabilities...)
	expect[*amqp.ConnectionTune](w)
	w.send(0, &tuning)
	if tuning.FrameMax != 0 {
		w.frameMax = int(tuning.FrameMax)
	}
	return w
}

// wire returns a client with channel 1 open.
func (s *stage) wire() *wire {
	s.t.Helper()
	return s.tuned(defaultTuning).open()
}

// open finishes the handshake and opens channel 1.
func (w *wire) open() *wire {
	w.s.t.Helper()
	w.send(0, &amqp.ConnectionOpen{VirtualHost: "/"})
	expect[*amqp.ConnectionOpenOk](w)
	w.openChannel(1)
	return w
}

func (w *wire) openChannel(channel uint16) {
	w.s.t.Helper()
	w.send(channel, &amqp.ChannelOpen{})
	expect[*amqp.ChannelOpenOk](w)
}

// roundTrip shows that channel 1 works, and that the broker had nothing else to say.
func (w *wire) roundTrip() {
	w.s.t.Helper()
	w.send(1, &amqp.BasicQos{})
	expect[*amqp.BasicQosOk](w)
}

func (w *wire) write(frames ...[]byte) {
	w.s.t.Helper()
	_, err := w.conn.Write(slices.Concat(frames...))
	w.s.NoError(err)
}

func (w *wire) send(channel uint16, m amqp.Method) {
	w.s.t.Helper()
	w.write(method(channel, m))
}

// frame reads one frame. It returns false once the broker has closed the socket.
func (w *wire) frame() (amqp.Frame, bool) {
	w.s.t.Helper()
	for {
		f, size, err := amqp.ParseFrame(w.unread, w.frameMax)
		w.s.NoError(err)
		if size > 0 {
			w.unread = w.unread[size:]
			return f, true
		}
		w.unread = slices.Grow(w.unread, 16<<10)
		n, err := w.conn.Read(w.unread[len(w.unread):cap(w.unread)])
		w.s.NotErrorIs(err, os.ErrDeadlineExceeded)
		if err != nil {
			return amqp.Frame{}, false
		}
		w.unread = w.unread[:len(w.unread)+n]
	}
}

// method reads the next method, skipping heartbeats. It returns nil once the broker has closed the socket.
func (w *wire) method() amqp.Method {
	w.s.t.Helper()
	for {
		f, ok := w.frame()
		if !ok {
			return nil
		}
		if f.Type != amqp.FrameHeartbeat {
			w.s.Equal(amqp.FrameMethod, f.Type)
			m, err := amqp.DecodeMethod(f.Payload)
			w.s.NoError(err)
			return m
		}
	}
}

// expect reads the next method, which must be an M.
func expect[M amqp.Method](w *wire) M {
	w.s.t.Helper()
	got := w.method()
	m, ok := got.(M)
	w.s.True(ok, "got %T %+v, want %T", got, got, m)
	return m
}

// content reads the header and body frames that follow a method.
func (w *wire) content() (properties amqp.Properties, body []byte) {
	w.s.t.Helper()
	f, _ := w.frame()
	w.s.Equal(amqp.FrameHeader, f.Type)
	var header amqp.ContentHeader
	err := header.Parse(f.Payload)
	w.s.NoError(err)
	w.s.NoError(properties.Parse(header.Properties))
	for uint64(len(body)) < header.BodySize {
		f, _ = w.frame()
		w.s.Equal(amqp.FrameBody, f.Type)
		body = append(body, f.Payload...)
	}
	return properties, body
}

// get takes a message from a queue that must have one.
func (w *wire) get(queue string) (amqp.Properties, []byte) {
	w.s.t.Helper()
	w.send(1, &amqp.BasicGet{Queue: queue, NoAck: true})
	expect[*amqp.BasicGetOk](w)
	return w.content()
}

// closedWith expects connection.close, answers it, and expects the end of the stream.
func (w *wire) closedWith(want reason) *amqp.ConnectionClose {
	w.s.t.Helper()
	got := expect[*amqp.ConnectionClose](w)
	w.s.checkReason(want, int(got.ReplyCode), got.ReplyText)
	w.finishClose()
	return got
}

func (w *wire) finishClose() {
	w.s.t.Helper()
	_, _ = w.conn.Write(method(0, &amqp.ConnectionCloseOk{})) // the broker need not wait for this
	w.s.Nil(w.method())
}

// dropped expects what RabbitMQ does in silence: StowMQ must first send a connection.close that matches pattern.
func (w *wire) dropped(pattern string) {
	w.s.t.Helper()
	if w.s.stowMQ(noSilentDrops) {
		w.s.Regexp(pattern, expect[*amqp.ConnectionClose](w).ReplyText)
	}
	w.finishClose()
}

// rest reads until the broker closes the socket.
func (w *wire) rest() string {
	w.s.t.Helper()
	data, err := io.ReadAll(w.conn)
	w.s.NotErrorIs(err, os.ErrDeadlineExceeded, "the socket stayed open")
	return string(data)
}

func table(name string, value amqp.Value) amqp.Table { return amqp.Table{{Name: name, Value: value}} }

func method(channel uint16, m amqp.Method) []byte { return amqp.AppendMethod(nil, channel, m) }

func frame(kind amqp.FrameType, channel uint16, payload string) []byte {
	return amqp.AppendFrame(nil, kind, channel, []byte(payload))
}

// publishFrame is a basic.publish on channel 1, through the default exchange.
func publishFrame(queue string) []byte { return method(1, &amqp.BasicPublish{RoutingKey: queue}) }

func headerFrame(bodySize uint64) []byte { return amqp.AppendContentHeader(nil, 1, bodySize, nil) }

// message is a whole persistent publish on channel 1, with encoded headers if there are any.
func message(queue string, headers amqp.RawTable, body string) []byte {
	var properties amqp.Properties
	properties.SetDeliveryMode(amqp.Persistent)
	if headers != nil {
		properties.SetHeaders(headers)
	}
	return amqp.AppendContent(publishFrame(queue), 1, properties.Append(nil), []byte(body), amqp.MinFrameMax)
}
