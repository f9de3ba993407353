package queue

import (
	"context"
	"encoding/json"

	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Backend is how this node's clients reach a queue's messages. There are three:
//
//   - localBackend calls the queue's server. It is for a queue that can never be
//     anywhere else: any of a lone broker, and an exclusive one on its own node.
//   - remoteBackend goes through a proxy, which finds the server and follows it.
//     A replicated queue has this one even on the node that leads it.
//   - homeBackend is remoteBackend on the node that serves the queue unreplicated.
//     Only publishes take the short way, since a policy may replicate the queue
//     under its consumers. It then becomes a remoteBackend.
//
// Errors are lazyqueue's and remote's: see Queue.Explain.
type Backend interface {
	// Forwards tells whether the messages that b has for the queue leave through the
	// cluster. The answer holds for the rest of the batch.
	Forwards(b *Batch) bool
	// enqueue offers the queue the message that b has in hand. It never waits.
	enqueue(b *Batch, m *message.Message, limit Limit) Admission

	// Consume adds a consumer, which gets nothing until it is started.
	Consume(context.Context, lazyqueue.ConsumerOptions) (Subscription, error)
	// Get takes the next message, or returns lazyqueue.ErrEmpty.
	Get(context.Context) (Fetched, error)
	// Purge durably discards the ready messages, and returns how many there were.
	Purge(context.Context) (int64, error)
	// Stats returns exact figures. With touch, asking counts as a use of the queue.
	Stats(ctx context.Context, touch bool) (lazyqueue.Stats, error)
	// Flush waits until the answers that the queue has had are durable. It fails if the
	// queue has no server, and then what it has had no answer to is delivered again.
	Flush(context.Context) error
	// Request has a request served beside the messages.
	Request(context.Context, Request) error
	// Close is Server.Close. The caller then deletes the queue's definition.
	Close(context.Context, Conditions) (int64, error)
	// drop follows the deletion of the definition.
	drop()
}

// Request is work that reads a queue's messages where they lie. It travels as JSON,
// for VHost.Serve, unless the queue is local.
type Request interface {
	// Serve does the work, and keeps the response.
	Serve(context.Context, *Server) error
	// Encode returns the request.
	Encode() json.RawMessage
	// Decode keeps the response of another node.
	Decode(response json.RawMessage) error
}

// Subscription is the hold that a consumer or a get has on a queue's messages. Its
// methods do not wait, and that of a get may only be answered.
type Subscription interface {
	// Start lets deliveries begin.
	Start()
	// Pause ends deliveries, but the consumer keeps its place as the single active
	// one until Cancel. Only the goroutine that drains its outlet may call it.
	Pause()
	// Active tells whether the consumer is being served.
	Active() bool
	// Answer ends the hold on messages, as part of b. If it is forwarded it leaves at
	// once, and only the receipt of an atomic batch waits for it.
	Answer(b *Batch, answer lazyqueue.Answer, refs []lazyqueue.Ref)
	// Forwarded tells whether answers travel through the cluster.
	Forwarded() bool
	// Cancel ends the consumer, and tells whether it may have been the last. What it
	// holds stays held. Only the goroutine that drains its outlet may call it.
	Cancel() (mayBeLast bool)
}

// Fetched is a message that a get has taken.
type Fetched struct {
	// Delivery's Block must be released.
	lazyqueue.Delivery
	// Subscription takes the answer.
	Subscription Subscription
	Remaining    int64
}
