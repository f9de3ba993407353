package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store/archive"
	"github.com/stowmq/stowmq/lazyqueue"
	"github.com/stowmq/stowmq/router"
)

// QueueName names a queue.
type QueueName struct{ VHost, Name string }

func (n QueueName) record() *topology.Queue { return &topology.Queue{VHost: n.VHost, Name: n.Name} }

// QueueRestore puts one queue of a backup into a running broker.
type QueueRestore struct {
	Broker *broker.Broker
	By     event.Actor
	// From is the queue in the backup.
	From, To QueueName
	// Append allows a queue that exists. Without it, the same restore cannot succeed twice.
	Append bool
	// Bind gives a queue that exists its bindings too, as one that the restore declares gets them.
	Bind bool
	// Skip leaves out the first messages, which an earlier restore has stored.
	Skip int64
	// Dir has room for the queue's messages, compressed.
	Dir string
	// MayGoOn stops the restore with its error.
	MayGoOn func() error
}

// RestoredQueue is what a QueueRestore has done.
type RestoredQueue struct {
	Taken time.Time
	// Stored is how many messages the queue has confirmed, with no gap. After a failure, up to
	// Uncertain of those that follow them may be there too.
	Stored, Uncertain int64
	// Left is how many follow those that are Stored.
	Left       int64
	IsDeclared bool
	Bindings   int
	Warnings   []string
}

// HasChanged tells whether the broker is, or may be, other than before.
func (q *RestoredQueue) HasChanged() bool { return q.IsDeclared || q.Stored+q.Uncertain > 0 }

// Run reads and verifies the whole backup before it changes anything. The result
// is valid even with an error. Errors that the caller has caused are *amqp.Error.
func (r *QueueRestore) Run(ctx context.Context, in io.Reader) (RestoredQueue, error) {
	done, err := r.restore(ctx, in)
	if err == nil || done.HasChanged() {
		r.Broker.Events().Record(r.describe(&done, err))
	}
	return done, err
}

// describe says how to go on after a failure, since the caller may have gone.
func (r *QueueRestore) describe(done *RestoredQueue, failure error) event.Event {
	e := event.Event{
		Kind: event.QueueRestored, Actor: r.By, VHost: r.To.VHost, Name: r.To.Name, Messages: new(done.Stored), MayBeMore: done.Uncertain > 0,
		Details: amqp.Table{
			event.Text("from_vhost", r.From.VHost), event.Text("from_queue", r.From.Name), event.Text("backup_taken", done.Taken.UTC().Format(time.RFC3339)),
			event.Number("skip_next", r.Skip+done.Stored),
		},
	}
	if failure != nil {
		e.IsTrouble = true
		e.Details = append(e.Details, event.Text("error", reasonOf(failure)), event.Number("left", done.Left),
			event.Number("in_doubt", done.Uncertain))
	}
	return e
}

func (r *QueueRestore) restore(ctx context.Context, in io.Reader) (done RestoredQueue, err error) {
	if r.Skip > 0 && !r.Append {
		return done, refuse("messages can be skipped only when the rest are appended")
	}
	if r.Bind && r.From != r.To {
		return done, refuse("a queue gets its bindings only under its own name and vhost")
	}
	backup, err := archive.NewReader(in)
	if err != nil {
		return done, blameBackup(err)
	}
	done.Taken = backup.Taken
	saved, _ := backup.Find(r.From.record().Key()).(*topology.Queue)
	if saved == nil {
		return done, refuse("the backup has no %s", r.From.record())
	}
	// Reading may take long, so what can be refused at once is.
	if _, err := r.Broker.Preview(func(plan *topology.Plan) error { return r.planQueue(plan, saved, contents{}) }); err != nil {
		return done, err
	}
	messages, err := extractQueue(backup, saved, r.Skip, r.Dir, r.MayGoOn)
	if err != nil {
		return done, blameBackup(err)
	}
	defer messages.close()

	target, isDeclared, err := r.findTarget(saved, messages.contents)
	if err != nil {
		return done, err
	}
	f := filler{broker: r.Broker, target: target, mayGoOn: r.MayGoOn}
	if !isDeclared {
		if err := f.checkRoom(ctx, messages.amount); err != nil {
			return done, err
		}
	}
	err = f.fill(ctx, messages)
	done.IsDeclared, done.Stored, done.Uncertain, done.Left = isDeclared, f.stored, f.uncertain, messages.amount.Count-f.stored
	if err != nil {
		return done, err
	}
	// The bindings come last, so that what they route lies behind the restored messages.
	if r.From == r.To {
		err = r.bind(&backup.Manifest, &done)
	}
	if saved.IsStream() {
		done.Warnings = append(done.Warnings, "the messages have new offsets, and their age counts from their restore. Only the restore of a whole backup keeps those")
	}
	done.Warnings = append(done.Warnings, expiryWarnings(target.Options(), messages.expiring)...)
	if messages.retained > 0 {
		done.Warnings = append(done.Warnings, fmt.Sprintf(
			"%d retained message(s) were left out: the queue had finished with them, and only a restore of the whole backup keeps them", messages.retained))
	}
	return done, err
}

func refuse(format string, args ...any) error {
	return amqp.Errorf(amqp.PreconditionFailed, format, args...)
}

// blameBackup tells a fault of the file from one of the broker.
func blameBackup(err error) error {
	for _, fault := range []error{
		archive.ErrNotArchive, archive.ErrVersion, archive.ErrTruncated, archive.ErrDamaged, archive.ErrAbandoned, errSkipsTooMany,
	} {
		if errors.Is(err, fault) {
			return refuse("%v", err)
		}
	}
	return err
}

func (r *QueueRestore) findTarget(saved *topology.Queue, need contents) (target *queue.Queue, isDeclared bool, err error) {
	var def *topology.Queue
	err = r.Broker.Change(r.By, func(plan *topology.Plan) error {
		isDeclared = plan.Find(r.To.record()) == nil
		err := r.planQueue(plan, saved, need)
		def = plan.Queue(r.To.VHost, r.To.Name)
		return err
	})
	if err != nil {
		return nil, false, err
	}
	target = r.Broker.QueueByID(def.ID)
	if target == nil {
		return nil, false, topology.Missing(def)
	}
	return target, isDeclared, nil
}

// planQueue declares the queue as the backup has it, unless messages may be appended to one that exists.
func (r *QueueRestore) planQueue(plan *topology.Plan, saved *topology.Queue, need contents) error {
	switch old := plan.Queue(r.To.VHost, r.To.Name); {
	case old != nil && !r.Append:
		return refuse("%s exists, and may hold some of these messages. Restore them under another name (--as), or add them to it (--append)", old)
	case old != nil && !old.Durable:
		return refuse("%s is not durable, so a restart would lose the messages again", old)
	case old != nil:
		return checkStoresAll(old, old.Replicated(), need)
	case r.Skip > 0, r.To.Name == "": // an empty name would have one generated
		return topology.Missing(r.To.record())
	}
	def := &topology.Queue{VHost: r.To.VHost, Name: r.To.Name, Durable: true, AutoDelete: saved.AutoDelete, Arguments: saved.Arguments}
	if r.From != r.To {
		def.Arguments = slices.DeleteFunc(slices.Clone(def.Arguments), func(f amqp.Field) bool { return slices.Contains(notForCopies, f.Name) })
	}
	plan.Importing = r.From.Name == r.To.Name // a broker may have chosen that name
	if err := plan.Put(def); err != nil {
		return err
	}
	def.Type = saved.Type // whatever the default is here
	applied := plan.PolicySet(def.VHost, func(string, error) {}).Applied(def.Type, def.Name)
	options := policy.ForQueue(def.Type, def.Arguments.Table(), applied)
	switch mayExpire := options.MessageTTL != policy.Unset || need.expiring > 0; {
	case !queue.EmptyRoom(options).TakeAll(need.amount):
		return noRoom(def, need.amount)
	case r.From != r.To && options.DeadLetter && mayExpire:
		return refuse("a policy would have %s dead-letter these messages to live queues when they expire. Choose a name that it does not match", def)
	}
	return checkStoresAll(def, len(plan.Nodes()) > 1 && policy.Mirrors(applied).Count > 1, need)
}

// notForCopies are the arguments by which a queue that is restored beside its original
// would empty itself, and perhaps into the queues that the original feeds.
var notForCopies = []string{"x-message-ttl", "x-expires", "x-dead-letter-exchange", "x-dead-letter-routing-key", "x-dead-letter-strategy"}

func checkStoresAll(def *topology.Queue, isMirrored bool, need contents) error {
	if need.transient > 0 && !def.HasReplicatedType() && !isMirrored {
		return refuse("%d of the messages are transient, and %s would lose them in a restart. Declare a quorum queue, and append them to that", need.transient, def)
	}
	return nil
}

func noRoom(def *topology.Queue, need lazyqueue.Amount) error {
	return refuse("the length limit of %s leaves no room for %d message(s) of %d bytes in all. Raise it, or append them to a queue without one",
		def, need.Count, need.Bytes)
}

// bind gives back its bindings to a queue that this restore has declared, or is asked
// to bind. It names all other bindings that the backup has and the queue lacks.
func (r *QueueRestore) bind(backup *archive.Manifest, done *RestoredQueue) error {
	var saved []topology.Binding
	for _, record := range backup.Definitions {
		if b, ok := record.(*topology.Binding); ok && !b.ToExchange && (QueueName{b.VHost, b.Destination}) == r.From {
			saved = append(saved, *b)
		}
	}
	return r.Broker.Change(r.By, func(plan *topology.Plan) error {
		done.Bindings, done.Warnings = 0, nil
		for _, b := range saved {
			var obstacle error
			switch source := plan.Exchange(b.VHost, b.Source); {
			case plan.Find(&b) != nil:
				continue
			case !done.IsDeclared && !r.Bind:
				obstacle = errors.New("the queue was there already, and --bind was not given")
			case source != nil && source.Routing() == router.RecentHistory:
				obstacle = errors.New("that would replay its history, which the queue may hold")
			default:
				obstacle = plan.Put(&b)
			}
			switch {
			case obstacle == nil:
				done.Bindings++
			case len(done.Warnings) < maxNamed:
				done.Warnings = append(done.Warnings, fmt.Sprintf("not bound to exchange '%s' with key '%s': %s", b.Source, b.RoutingKey, reasonOf(obstacle)))
			default:
				done.Warnings = append(done.Warnings[:maxNamed], "further bindings were not restored either")
			}
		}
		return nil
	})
}

func reasonOf(err error) string {
	if e, ok := errors.AsType[*amqp.Error](err); ok {
		return e.Detail
	}
	return err.Error()
}

func expiryWarnings(options *policy.QueueOptions, expiring int64) (warnings []string) {
	if expiring > 0 {
		warnings = append(warnings, fmt.Sprintf("%d message(s) have an expiration, which counts from their restore", expiring))
	}
	if options.MessageTTL != policy.Unset {
		warnings = append(warnings, fmt.Sprintf("the queue's message TTL ends the messages %d ms after their restore", options.MessageTTL))
	}
	if options.Expires != policy.Unset {
		warnings = append(warnings, fmt.Sprintf("the queue expires with its messages once it has been unused for %d ms", options.Expires))
	}
	return warnings
}
