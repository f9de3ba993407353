package amqpmgmt

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"testing"

	azure "github.com/Azure/go-amqp"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

type body = map[string]any

// connect returns two clients of a user who may use all names but those that begin with "secret".
func connect(t testing.TB) (first, second *broker.Client) {
	const allowed = "^(?!secret)"
	quiet := slog.New(slog.DiscardHandler)
	b, err := broker.Open(broker.Options{
		Store: store.Options{FS: memfs.New(1), Dir: "/data", Logger: quiet, SegmentSize: 256 << 10}, Logger: quiet, NodeName: "one",
		Seed: func(plan *topology.Plan) error {
			return errors.Join(
				plan.Put(&topology.VHost{Name: "/"}),
				plan.Put(&topology.User{Name: "ann", PasswordHash: auth.HashPassword("pw"), HashingAlgorithm: auth.SHA256}),
				plan.Put(&topology.Permission{VHost: "/", User: "ann", Configure: allowed, Write: allowed, Read: allowed}),
			)
		},
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	user, err := b.Login(context.Background(), auth.Credentials{Name: "ann", Password: "pw"})
	require.NoError(t, err)
	open := func() *broker.Client {
		c, err := b.Connect(user, "/", func(*amqp.Error) {})
		require.NoError(t, err)
		t.Cleanup(c.Close)
		return c
	}
	return open(), open()
}

// encode takes a verb and a path.
func encode(t testing.TB, line string, value any) []byte {
	verb, path, _ := strings.Cut(line, " ")
	if value == nil {
		value = azure.Null{}
	}
	payload, err := (&azure.Message{Properties: &azure.MessageProperties{MessageID: "id", Subject: &verb, To: &path, ReplyTo: new("$me")}, Value: value}).MarshalBinary()
	require.NoError(t, err)
	return payload
}

// ask checks the status of the reply, and returns its body.
func ask(t *testing.T, c *broker.Client, status int, line string, value any) any {
	t.Helper()
	payload, err := Serve(c, encode(t, line, value))
	require.NoError(t, err)
	var reply azure.Message
	require.NoError(t, reply.UnmarshalBinary(payload))
	require.Equal(t, strconv.Itoa(status), *reply.Properties.Subject, "%.100s: %v", line, reply.Value)
	require.Equal(t, "id", reply.Properties.CorrelationID)
	require.Equal(t, body{"http:response": "1.1"}, reply.ApplicationProperties)
	return reply.Value
}

func TestAQueueIsDescribedInTheTypesThatClientsInsistOn(t *testing.T) {
	t.Parallel()
	c, other := connect(t)
	args := body{"x-max-length": int64(5), "note": []any{"a", true}}
	want := body{
		"name": "a/b c", "vhost": "/", "type": "classic", "durable": false, "exclusive": true, "auto_delete": false, "arguments": args,
		"leader": "one", "replicas": []string{"one"}, "message_count": uint64(0), "consumer_count": uint32(0),
	}
	require.Equal(t, want, ask(t, c, 201, "PUT /queues/a%2Fb%20c", body{"durable": false, "exclusive": true, "arguments": args}))
	require.Equal(t, want, ask(t, c, 200, "GET /queues/a%2Fb%20c", nil))
	require.Contains(t, ask(t, other, 400, "DELETE /queues/a%2Fb%20c", nil), "exclusive access")
}

func TestBindingsDifferByTheirArguments(t *testing.T) {
	t.Parallel()
	c, _ := connect(t)
	ask(t, c, 204, "PUT /exchanges/x%3B", nil)
	for _, args := range []body{{}, {"a": "1"}, {"a": "2"}} {
		ask(t, c, 204, "POST /bindings", body{"source": "amq.direct", "destination_exchange": "x;", "binding_key": "k+& é", "arguments": args})
	}
	ask(t, c, 204, "POST /bindings", body{"source": "amq.direct", "destination_exchange": "x;", "binding_key": "other"})
	list := func() []any {
		found, _ := ask(t, c, 200, "GET /bindings?src=amq.direct&dste=x%3B&key=k%2B%26+%C3%A9", nil).([]any)
		return found
	}
	all := list()
	require.Len(t, all, 3)
	for i, b := range all {
		ask(t, c, 204, "DELETE "+b.(body)["location"].(string), nil)
		ask(t, c, 204, "DELETE "+b.(body)["location"].(string), nil)
		require.ElementsMatch(t, all[i+1:], list())
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	c, _ := connect(t)
	long := strings.Repeat("n", 256)
	for _, r := range []struct {
		status int
		line   string
		body   any
		want   string
	}{
		{403, "PUT /queues/secret", nil, "refused for user 'ann'"},
		{403, "PUT /queues/q", body{"arguments": body{"x-dead-letter-exchange": "secret"}}, "refused for user 'ann'"},
		{403, "DELETE /queues/secret/messages", nil, "refused for user 'ann'"},
		{403, "DELETE /exchanges/secret", nil, "refused for user 'ann'"},
		{403, "GET /bindings?src=secret&dstq=q&key=", nil, "refused for user 'ann'"},
		{403, "PUT /exchanges/", nil, "default exchange"},
		{404, "DELETE /queues/q/messages", nil, "no queue 'q'"},
		{409, "PUT /queues/q", body{"arguments": body{"x-max-length": "many"}}, "x-max-length"},
		{400, "GET /exchanges/x", nil, "no request"},
		{400, "GET ", nil, "no request"},
		{400, "DELETE /queues/q/messages/1", nil, "no request"},
		{400, "PUT /queues/", nil, "needs a name"},
		{400, "PUT /queues/%0A", nil, "line feed"},
		{400, "PUT /queues/%zz", nil, "escape"},
		{400, "PUT /queues/" + long, nil, "255 bytes"},
		{400, "PUT /queues/q", "text", "must be a map"},
		{400, "PUT /queues/q", body{"colour": "red"}, "unknown field"},
		{400, "PUT /queues/q", body{"durable": "yes"}, "expected a boolean"},
		{400, "PUT /queues/q", body{"arguments": body{long: 1}}, "255 bytes"},
		{400, "PUT /queues/q", make([]byte, maxRequestSize), "bytes at most"},
		{400, "POST /bindings", body{"source": "x", "destination_queue": "q", "destination_exchange": "x"}, "either"},
		{400, "DELETE /bindings/src=x;dstq=q;key=" + long, nil, "255 bytes"},
		{400, "DELETE /bindings/dstq=q", nil, "named by"},
		{400, "PUT /auth/tokens", 1, "must be a binary"},
	} {
		require.Contains(t, ask(t, c, r.status, r.line, r.body), r.want)
	}
	ask(t, c, 404, "GET /queues/q", nil)
}

// FuzzServe checks that every request has a reply, and that this is a message.
func FuzzServe(f *testing.F) {
	f.Add(encode(f, "PUT /queues/q", body{"durable": false, "arguments": body{"x-max-length": 1}}))
	f.Add(encode(f, "POST /bindings", body{"source": "amq.topic", "destination_queue": "q", "binding_key": "#"}))
	f.Add(encode(f, "GET /bindings?src=amq.topic&dstq=q&key=%23", nil))
	f.Add(encode(f, "PUT /auth/tokens", []byte("token")))
	f.Add([]byte{0x40})
	c, _ := connect(f)
	f.Fuzz(func(t *testing.T, request []byte) {
		reply, err := Serve(c, request)
		require.NoError(t, err)
		_, _, err = new(amqp.Splitter).Split(reply)
		require.NoError(t, err)
	})
}

func TestArgumentsDoNotOutgrowTheirRequest(t *testing.T) {
	t.Parallel()
	c, _ := connect(t)
	// The elements of this list take one byte, and nine each in 0-9-1.
	zeros := "\xc0\xc9\xc8" + strings.Repeat("\x44", 200)
	args, start := amqp10.BeginMap(nil)
	for i := range 100 {
		args = append(amqp10.AppendString(args, strconv.Itoa(i)), zeros...)
	}
	var o object
	o.add("arguments", amqp10.EndElements(args, start, 200))
	request := amqp10.BeginComposite(nil, amqp10.DescriptorProperties).Null().Null().String("/queues/q").String("PUT").String("$me").End()
	reply, err := Serve(c, o.appendTo(amqp10.AppendDescriptor(request, amqp10.DescriptorValue)))
	require.NoError(t, err)
	require.Contains(t, string(reply), "131072 bytes at most")
	ask(t, c, 404, "GET /queues/q", nil)
}
