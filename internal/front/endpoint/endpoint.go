// Package endpoint is the broker's end of a client connection, whatever protocol
// that speaks. It owns publishes and their confirms, transactions, deliveries and
// their answers, backpressure, and the order of closing. A protocol parses its
// input into calls of Conn and Channel, and encodes what comes back.
//
// A Conn and its Channels belong to one event loop, and their methods never wait.
// Other goroutines reach them through Conn.Post. A method that takes a done
// function does its work on a goroutine, while the channel is busy, and then calls
// done on the loop, unless the channel or the connection has been aborted meanwhile.
//
// A method that cannot act yet stalls the connection and does nothing else. The
// protocol then leaves that frame unread, and is offered it again later.
//
// The invariants are:
//
//   - No confirm, commit or close is answered before what it covers is durable.
//   - An operation sees the earlier publishes and answers of its channel.
//   - A consumer's messages are back in their queue before the next consumer is served.
//   - The message path allocates nothing for each message, and matches no pattern.
//
// Errors that a client caused are *amqp.Error, as in package broker.
package endpoint

import (
	"github.com/stowmq/stowmq/confirm"
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Protocol tells a client what it has not asked for just now. Its methods are
// called on the connection's loop.
type Protocol interface {
	// Blocked says why publishes are not being read, or with "" that they are again.
	Blocked(reason string)
	// Evict has the protocol abort the connection, and tell the client why. Its
	// publishes have been answered.
	Evict(reason *amqp.Error)
}

// ChannelProtocol is Protocol for one channel. Deliveries go to a Receiver instead.
type ChannelProtocol interface {
	// Confirm answers a run of publishes.
	Confirm(c confirm.Confirm)
	// Return gives back a mandatory publish that no queue took, ahead of the confirm
	// with its tag, if it gets one. The message is valid during the call.
	Return(tag uint64, m *message.Message)
	// ConsumerCancelled says that a consumer has lost its queue, or the permission to read it.
	ConsumerCancelled(tag string)
	// Fail has the protocol end the channel, and tell the client why.
	Fail(reason *amqp.Error)
}

// Receiver is a protocol's consumer: a struct that embeds a Consumer, and whose
// Receive calls Take and then encodes the delivery. The outlet calls it directly, and
// only once for consecutive deliveries if it is a lazyqueue.RunReceiver.
type Receiver interface {
	lazyqueue.Receiver
	consumer() *Consumer
}

// Socket is what a Conn needs of a netio.Conn.
type Socket interface {
	LoopIndex() int
	Wake()
	Pause()
	Resume()
	Flush()
	Congested() bool
	Unsent() int
	BytesIn() uint64
	BytesOut() uint64
}
