package migrate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/definitions"
)

// These headers keep what RabbitMQ does not let a publisher set.
const (
	exchangeHeader = "x-original-exchange"
	userIDHeader   = "x-original-user-id"
)

var (
	errRefused  = errors.New("at the target: it refused a message, because the queue is full or no node serves it")
	errReturned = errors.New("at the target: a message reached no queue, as when that has been deleted")
	errUserID   = errors.New("one has the user_id of another user, which RabbitMQ takes only from a login with the tag impersonator: " +
		"give the target's login that tag, or use --force to put the id in the header " + userIDHeader)
)

// publisher stores messages in one queue of the target, and in no other. It connects
// when it is first needed, and again after a reset.
//
// At StowMQ the connection is pinned to the queue. At RabbitMQ it publishes to a fanout
// exchange that leads only there, which keeps each message's routing key and CC header.
type publisher struct {
	*migration
	queue definitions.Object

	conn        *amqp091.Connection // nil while there is none
	ch          *amqp091.Channel
	closed      chan *amqp091.Error
	closeReason *amqp091.Error
	returns     chan amqp091.Return
	// funnel is that exchange, once it has been declared.
	funnel         string
	isImpersonator bool
}

func (p *publisher) open(ctx context.Context) (err error) {
	if p.conn != nil {
		return nil
	}
	p.conn, err = p.dialQueue(ctx, p.queue)
	if err != nil {
		return err
	}
	p.ch, err = p.conn.Channel()
	if err == nil {
		p.closed = p.ch.NotifyClose(make(chan *amqp091.Error, 1))
		err = p.ch.Confirm(false)
	}
	if err == nil && !p.target.isStowMQ() {
		err = p.prepareRabbitMQ(ctx)
	}
	if err != nil {
		p.reset()
		return fmt.Errorf("at the target: %w", err)
	}
	go p.reportAlarms(p.conn.NotifyBlocked(make(chan amqp091.Blocking, 1)))
	return nil
}

// dialQueue returns a connection that is sure to lead to the target.
func (m *migration) dialQueue(ctx context.Context, queue definitions.Object) (*amqp091.Connection, error) {
	conn, err := m.target.dial(ctx, queue.VHost, amqp091.Table{amqp.PinnedQueue: queue.Name})
	if err != nil {
		return nil, err
	}
	// Any other broker would route the messages anew.
	if offered, _ := conn.Properties["capabilities"].(amqp091.Table); m.target.isStowMQ() && offered[amqp.PinnedQueue] != true {
		err = fmt.Errorf("AMQP at %s is not StowMQ", m.target.amqp.Host)
	} else if !m.hasCheckedTarget.Load() {
		err = m.target.checkSame(ctx, conn)
	}
	if err != nil {
		hangUp(conn)
		return nil, err
	}
	m.hasCheckedTarget.Store(true)
	return conn, nil
}

func (p *publisher) prepareRabbitMQ(ctx context.Context) error {
	// No more than a window is ever unanswered, so the client never has to drop a return.
	p.returns = p.ch.NotifyReturn(make(chan amqp091.Return, p.Window))
	tags, err := p.target.askTags(ctx, p.target.amqp.User.Username())
	if err != nil && !isMissing(err) {
		return err
	}
	p.isImpersonator = slices.Contains(tags, "impersonator")
	// The name is the same in each run, so the next one removes what a killed one leaves. Being
	// auto-delete, it goes with the queue, and cannot pass messages to an alternate exchange.
	hash := sha256.Sum256([]byte(p.queue.Name))
	p.funnel = fmt.Sprintf("%s%x", ownPrefix, hash[:16])
	if err := p.ch.ExchangeDeclare(p.funnel, amqp091.ExchangeFanout, false, true, false, false, nil); err != nil {
		return err
	}
	return p.ch.QueueBind(p.queue.Name, "", p.funnel, false, nil)
}

func (p *publisher) reportAlarms(alarms <-chan amqp091.Blocking) {
	for alarm := range alarms {
		if alarm.Active {
			p.progress("Waiting, because the target is %s", alarm.Reason)
		}
	}
}

func (p *publisher) publish(ctx context.Context, d *amqp091.Delivery) (*amqp091.DeferredConfirmation, error) {
	if err := p.open(ctx); err != nil {
		return nil, err
	}
	exchange, message := d.Exchange, republished(d)
	if !p.target.isStowMQ() {
		if _, hasCopies := d.Headers["CC"]; d.Exchange != "" || d.RoutingKey != p.queue.Name || hasCopies {
			exchange = p.funnel
			message.Headers = withHeader(message.Headers, exchangeHeader, d.Exchange)
		}
		if d.UserId != "" && d.UserId != p.target.amqp.User.Username() && !p.isImpersonator {
			if !p.Force {
				return nil, errUserID
			}
			message.UserId, message.Headers = "", withHeader(message.Headers, userIDHeader, d.UserId)
		}
	}
	// RabbitMQ confirms a message that reaches no queue, and only a return tells.
	confirm, err := p.ch.PublishWithDeferredConfirm(exchange, d.RoutingKey, !p.target.isStowMQ(), false, message)
	if err != nil {
		return nil, p.fault(fmt.Errorf("at the target: %w", err))
	}
	return confirm, nil
}

// withHeader leaves one that an earlier move has set, which is nearer the origin.
func withHeader(headers amqp091.Table, name, value string) amqp091.Table {
	all := amqp091.Table{name: value}
	maps.Copy(all, headers)
	return all
}

func republished(d *amqp091.Delivery) amqp091.Publishing {
	if d.Redelivered {
		// The source adds these as it delivers, and the target counts afresh.
		delete(d.Headers, deliveryCountHeader)
		delete(d.Headers, "x-acquired-count")
	}
	return amqp091.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
		Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration,
		MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}
}

// hasStored tells, without waiting, whether a message is known to be in the queue.
// A return comes before its confirm, and does not say which message it is for.
func (p *publisher) hasStored(confirm *amqp091.DeferredConfirmation) bool {
	return confirm.Acked() && len(p.returns) == 0
}

// await waits for the target's answer, and returns nil if the message is in the queue.
func (p *publisher) await(confirm *amqp091.DeferredConfirmation) error {
	<-confirm.Done()
	switch {
	case p.hasStored(confirm):
		return nil
	case len(p.returns) > 0:
		return errReturned
	}
	return p.fault(errRefused)
}

// fault prefers the reason for which the target has closed the channel.
func (p *publisher) fault(err error) error {
	if !p.ch.IsClosed() {
		return err
	}
	p.closeReason = cmp.Or(p.closeReason, <-p.closed, amqp091.ErrClosed)
	return fmt.Errorf("at the target: %w", p.closeReason)
}

// reset drops the connection, with all that is unanswered on it.
func (p *publisher) reset() {
	if p.conn != nil {
		hangUp(p.conn)
		p.conn, p.closeReason = nil, nil
	}
}

func (p *publisher) close(ctx context.Context) {
	p.reset()
	if p.funnel == "" {
		return
	}
	ch, err := p.target.openChannel(ctx, p.queue.VHost)
	if err == nil {
		err = ch.ExchangeDelete(p.funnel, false, false)
		hangUp(ch)
	}
	if err != nil {
		p.warn("the temporary %s may still be at the target: %v", exchangeObject(p.queue.VHost, p.funnel), err)
	}
}
