package amqp10

import wire "github.com/stowmq/stowmq/internal/amqp10"

// manage serves a request to the management node, which is valid during the call. It calls reply
// on the loop, at once or later, with a whole message. If it stalls, it is given the request again.
// An error refuses the request without a reply.
func (s *session) manage(_ []byte, _ func([]byte)) error {
	return wire.Errorf(wire.NotImplemented, "management over AMQP is not supported")
}
