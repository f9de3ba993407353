package mgmt_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAStreamShowsItsOffsetsAndGivesNothingUp(t *testing.T) {
	r := newRig(t)
	r.want(204, "POST definitions", `{"queues":[{"name":"log","vhost":"/","durable":true,"arguments":{"x-queue-type":"stream","x-max-age":"7D"}}]}`)
	c := r.dial()
	c.Send("", "log", "a", "b", "c")
	c.Must(c.Qos(1, 0, false))
	c.ReceiveAt(c.Subscribe("log", "", amqp.Table{"x-stream-offset": "first"}), 0, "a")
	const figures = "queues/%2F/log?columns=type,messages,messages_unacknowledged,first_offset,next_offset,consumer_lag,segments,lag"
	const want = `{"type":"stream","messages":3,"messages_unacknowledged":0,"first_offset":0,"next_offset":3,"consumer_lag":2,"segments":1,"lag":0}`
	r.wantJSON(figures, want)
	r.want(400, "POST queues/%2F/log/get", take("1", "ack_requeue_false"))
	r.want(400, "DELETE queues/%2F/log/contents", "")
	r.want(400, "DELETE queues/%2F/log?if-empty=true", "")
	r.wantJSON(figures, want)
}

func TestAPolicyBeatsAStreamsArgument(t *testing.T) {
	r := newRig(t)
	r.want(400, "PUT policies/%2F/keep", `{"pattern":".*","apply-to":"streams","definition":{"max-age":"7d"}}`)
	r.want(201, "PUT policies/%2F/keep", `{"pattern":".*","apply-to":"streams","definition":{"max-length-bytes":30}}`)
	r.want(201, "PUT policies/%2F/ttl", `{"pattern":".*","priority":9,"definition":{"message-ttl":1}}`)
	c := r.dial()
	c.Stream("log", amqp.Table{"x-max-length-bytes": 10})
	for _, letter := range []string{"a", "b", "c", "d", "e"} {
		c.Send("", "log", strings.Repeat(letter, 10))
	}
	c.AwaitDepth("log", 3)
	r.wantJSON("queues/%2F/log?columns=policy,first_offset,next_offset", `{"policy":"keep","first_offset":2,"next_offset":5}`)
	c.ReceiveAt(c.ReadStream("log", 0), 2, "cccccccccc")
}
