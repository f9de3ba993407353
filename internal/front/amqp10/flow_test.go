package amqp10_test

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// rig is a broker with the queue q, a client of 0-9-1 and a peer.
type rig struct {
	*peer
	broker *servertest.Broker
	disk   *memfs.FS
	old    *amqptest.Client
}

func start(t *testing.T, options ...func(*server.Server)) rig {
	t.Helper()
	disk := memfs.New(1)
	b := servertest.Start(t, append(options, func(s *server.Server) { s.Store.FS, s.Config.DataDir = disk, "/data" })...)
	old := amqptest.Dial(t, b.URL)
	old.DurableQueue("q", nil)
	return rig{dial(t, b.Addr), b, disk, old}
}

// holdSyncs has every sync wait until release, and then end with its result.
func (r rig) holdSyncs(t *testing.T, result error) (release func()) {
	t.Helper()
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	r.disk.SetHook(func(op memfs.Op) error {
		if op.Kind != memfs.OpSync {
			return nil
		}
		<-released
		return result
	})
	return release
}

func TestAcceptedWaitsForTheSyncAndCoversARun(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.attach(sender(0, ""))
	release := r.holdSyncs(t, nil)
	stored, lost := durable("/queues/q", "m"), durable("/queues/none", "m")
	r.nextID = math.MaxUint32 - 1
	r.publish(0, stored, stored, stored, stored, lost, stored)
	r.expectNothing()
	release()
	r.expectOutcome(wire.DescriptorAccepted, math.MaxUint32-1, 1)
	r.expectOutcome(wire.DescriptorReleased, 2, 2)
	r.expectOutcome(wire.DescriptorAccepted, 3, 3)
	r.Equal(5, r.old.Depth("q"))
}

func TestAFailedSyncRejects(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.attach(sender(0, "/queues/q"))
	release := r.holdSyncs(t, syscall.EIO)
	r.publish(0, durable("", "m"))
	r.expectNothing()
	release()
	r.expectOutcome(wire.DescriptorRejected, 0, 0)
	r.expectError(wire.DescriptorClose, wire.InternalError)
	r.NoError(r.socket.Close())
	r.Error(r.broker.Stop())
}

func TestADetachFollowsTheOutcomesOfItsLink(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.attach(sender(0, "/queues/q"))
	r.attach(sender(1, "/queues/q"))
	m := durable("", "m")
	frames := appendTransfer(nil, wire.Transfer{DeliveryID: wire.Some(0)}, m)
	frames = appendTransfer(frames, wire.Transfer{Handle: 1, DeliveryID: wire.Some(1), Settled: true}, m)
	frames = appendTransfer(frames, wire.Transfer{DeliveryID: wire.Some(2), Settled: true}, m)
	frames = appendTransfer(frames, wire.Transfer{DeliveryID: wire.Some(3)}, m)
	r.write((&wire.Detach{Closed: true}).AppendFrame(frames, 0))
	r.expectOutcome(wire.DescriptorAccepted, 0, 0)
	r.expectOutcome(wire.DescriptorAccepted, 3, 3)
	r.expect(wire.DescriptorDetach)
	r.Equal(4, r.old.Depth("q"))
}

func TestCreditAndWindowAreRenewed(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.attach(sender(0, "/exchanges/amq.direct"))
	var frames []byte
	for id := range uint32(8192) {
		frames = appendTransfer(frames, wire.Transfer{DeliveryID: wire.Some(id), Settled: true}, durable("", ""))
	}
	r.write(frames)
	flow := r.expectFlow()
	r.Equal([]uint32{8192, 16384}, []uint32{flow.DeliveryCount.Value, flow.LinkCredit.Value})

	frames = appendTransfer(nil, wire.Transfer{DeliveryID: wire.Some(8192), More: true}, nil)
	for range flow.IncomingWindow / 2 {
		frames = appendTransfer(frames, wire.Transfer{More: true}, nil)
	}
	r.write(frames)
	r.Equal(flow.IncomingWindow, r.expectFlow().IncomingWindow)
}

func TestMessagesInSeveralFramesInterleaveAndAbort(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.attach(sender(0, "/queues/q"))
	r.attach(sender(1, "/queues/q"))
	long := durable("", "long")
	frames := appendTransfer(nil, wire.Transfer{DeliveryID: wire.Some(0), More: true}, long[:5])
	frames = appendTransfer(frames, wire.Transfer{Handle: 1, DeliveryID: wire.Some(1), More: true}, long[:5])
	frames = appendTransfer(frames, wire.Transfer{}, long[5:])
	r.write(frames)
	r.expectOutcome(wire.DescriptorAccepted, 0, 0)

	abort := wire.BeginComposite([]byte(wire.EmptyFrame), wire.DescriptorTransfer).Uint(1)
	for range 8 {
		abort = abort.Null()
	}
	r.write(wire.EndFrame(abort.Bool(true).End(), 0))
	r.nextID = 2
	r.publish(1, durable("", "after"))
	r.expectOutcome(wire.DescriptorAccepted, 2, 2)
	r.old.Expect("q", "long", "after")
}

func TestTheWindowHoldsBackFramesAndWhatFollowsThem(t *testing.T) {
	t.Parallel()
	r := start(t)
	long := strings.Repeat("x", 1000)
	r.old.Send("", "q", long, "short")
	r.attach(receiver(0, "/queues/q"))
	r.window = 2
	r.flow(credit(0, 0, 9))
	first, payload := r.expectPart()
	second, more := r.expectPart()
	r.True(first.More && second.More && first.DeliveryID.Set)
	r.window = 0
	r.expectNothing()

	// While the window is shut, the link takes no more from its queue, whatever its credit.
	r.old.Send("", "q", "later")
	r.Equal(1, r.old.Depth("q"))
	drain := credit(0, 0, 9)
	drain.Drain = true
	r.flow(drain)
	r.expectNothing()

	r.window = 100
	r.flow(wire.Flow{})
	last, rest := r.expectPart()
	r.False(last.More)
	r.Equal(long, bodyOf(append(append(payload, more...), rest...)))
	r.expectMessages("short", "later")
	flow := r.expectFlow()
	r.Equal([]any{uint32(9), uint32(0), true}, []any{flow.DeliveryCount.Value, flow.LinkCredit.Value, flow.Drain})
}

func TestShutWindowsTogetherHoldBackTheWholeConnection(t *testing.T) {
	t.Parallel()
	const sessions, share = 8, (64 << 20) / 8
	r := start(t)
	for channel := uint16(1); channel <= sessions; channel++ {
		r.old.Bind(r.old.DurableQueue(strconv.Itoa(int(channel)), nil), "", "amq.fanout")
	}
	r.old.Send("amq.fanout", "", strings.Repeat("x", share+wire.MinMaxFrameSize))
	r.attach(receiver(0, "/queues/q"))
	r.flow(credit(0, 0, 9))
	for channel := uint16(1); channel <= sessions; channel++ {
		oneFrame := credit(0, 0, 1)
		oneFrame.IncomingWindow = 1
		frames := new(wire.Begin).AppendFrame(nil, channel)
		frames = receiver(0, "/queues/"+strconv.Itoa(int(channel))).AppendFrame(frames, channel)
		r.write(oneFrame.AppendFrame(frames, channel))
		r.expect(wire.DescriptorBegin)
		r.expect(wire.DescriptorAttach)
		r.expect(wire.DescriptorTransfer)
	}
	r.received = 0 // none of those was for the first session
	r.old.Send("", "q", "waits")
	r.expectNothing()
	r.Equal(1, r.old.Depth("q"))

	r.write(new(wire.End).AppendFrame(nil, 1))
	r.expect(wire.DescriptorEnd)
	r.expectMessages("waits")
}

func TestOneDispositionSettlesAcrossLinks(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.old.Send("", "q", "0", "1", "2", "3")
	r.attach(receiver(0, "/queues/q"))
	r.attach(receiver(1, "/queues/q"))
	for i, body := range []string{"0", "1", "2", "3"} {
		r.flow(credit(uint32(i%2), uint32(i/2), 1))
		r.expectMessages(body)
	}
	r.settle(wire.DescriptorAccepted, math.MaxUint32-5, 1) // only the last two of these were ever sent
	r.settle(wire.DescriptorAccepted, 4, 1000)
	r.settle(wire.DescriptorReleased, 0, 0) // too late
	r.send(&wire.Disposition{Role: wire.Receiver, First: 3, Last: 3, State: wire.State{Kind: wire.DescriptorAccepted}})
	r.expectOutcome(wire.DescriptorAccepted, 3, 3)
	r.send(&wire.End{})
	r.expect(wire.DescriptorEnd)
	r.old.Expect("q", "2")
}

func TestAMessageTooLargeForItsReceiverStaysInTheQueue(t *testing.T) {
	t.Parallel()
	r := start(t)
	long := strings.Repeat("x", 300)
	r.old.Send("", "q", "fits", long, "behind")
	request := receiver(0, "/queues/q")
	request.MaxMessageSize, request.SettleMode = 200, wire.SendSettled
	r.attach(request)
	r.flow(credit(0, 0, 9))
	r.expectMessages("fits")
	r.expectError(wire.DescriptorDetach, wire.MessageSizeExceeded)
	r.old.Expect("q", long, "behind")
}

func TestATemporaryQueueEndsWithItsLink(t *testing.T) {
	t.Parallel()
	r := start(t)
	request := sender(0, "")
	request.Target.Dynamic, request.Target.Capabilities = true, []string{"temporary-queue"}
	address := r.attach(request).Target.Address
	other := dial(t, r.broker.Addr)
	r.NotNil(other.attach(sender(0, address)).Target, "anyone may send to it")
	other.attach(receiver(1, address))
	other.expectError(wire.DescriptorDetach, wire.ResourceLocked)

	r.detach(0)
	r.attach(sender(0, address))
	r.expectError(wire.DescriptorDetach, wire.NotFound)
}

func TestCreditAndDrainReachAQueueOnAnotherNode(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 2)
	old := amqptest.Dial(t, c.Nodes[0].URL)
	old.Send("", old.DurableQueue("q", amqp.Table{"x-queue-master-locator": "client-local"}), "0", "1", "2", "3")
	p := dial(t, c.Nodes[1].Addr)
	p.attach(receiver(0, "/queues/q"))
	p.flow(credit(0, 0, 2))
	p.expectMessages("0", "1")
	p.settle(wire.DescriptorAccepted, 0, 1)
	p.expectNothing()
	p.Equal("2", string(old.Take("q").Body), "an outcome brings no credit back, so nothing was set aside")

	drain := credit(0, 2, math.MaxUint32/2)
	drain.Drain = true
	p.flow(drain)
	p.expectMessages("3")
	p.Zero(p.expectFlow().LinkCredit.Value)
	p.flow(wire.Flow{Handle: wire.Some(0), Echo: true})
	p.expectFlow()
	// The answer to this detach follows a round trip to the queue's node, which has then heard of the drain.
	p.attach(receiver(1, "/queues/q"))
	p.detach(1)
	old.Send("", "q", "4")
	old.Expect("q", "4")
}

func TestASenderHearsThatItsQueueHasGone(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.attach(sender(0, "/queues/q"))
	r.api("DELETE", "queues/%2F/q", "")
	r.publish(0, durable("", "m"))
	r.expectOutcome(wire.DescriptorReleased, 0, 0)
	r.expectError(wire.DescriptorDetach, wire.ResourceDeleted)
}

func TestAnAlarmShutsTheWindowAndThenStalls(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.attach(sender(0, "/queues/q"))
	r.attach(receiver(1, "/queues/q"))
	r.disk.SetCapacity(r.disk.Used() + 100<<20)
	r.Zero(r.expectFlow().IncomingWindow)

	r.publish(0, durable("", "on its way"))
	r.expectOutcome(wire.DescriptorAccepted, 0, 0)
	r.flow(credit(1, 0, 1))
	r.expectMessages("on its way")
	r.settle(wire.DescriptorAccepted, 0, 0)
	r.detach(1)

	late := dial(t, r.broker.Addr)
	late.send(sender(0, "/queues/q"))
	late.expect(wire.DescriptorAttach)
	late.Zero(late.expectFlow().IncomingWindow)
	late.publish(0, durable("", "heedless"))
	r.True(amqptest.Eventually(func() bool { return r.api("GET", "connections", "").Get(`#(state=="blocked")`).Exists() }))
	r.Zero(r.old.Depth("q"))

	r.disk.SetCapacity(1 << 40)
	r.Positive(r.expectFlow().IncomingWindow)
	late.Positive(late.expectFlow().IncomingWindow)
	late.expectOutcome(wire.DescriptorAccepted, 0, 0)
}

// TestNoAllocationForEachMessage counts those of the whole process, so it runs alone.
func TestNoAllocationForEachMessage(t *testing.T) {
	const count = 8000
	r := start(t)
	r.attach(sender(0, "/queues/q"))
	r.attach(receiver(1, "/queues/q"))
	r.flow(credit(1, 0, count))
	var frames []byte
	for id := range uint32(count) {
		frames = appendTransfer(frames, wire.Transfer{DeliveryID: wire.Some(id)}, durable(strconv.Itoa(int(id)), "m")) // no two are alike
	}
	input := bufio.NewReader(r.socket)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)

	r.write(frames)
	for delivered, f := 0, (wire.Frame{}); delivered < count; {
		header, err := input.Peek(wire.FrameHeaderSize)
		if err != nil {
			t.Fatal(err)
		}
		frame, _ := input.Peek(int(binary.BigEndian.Uint32(header)))
		size, _ := f.Parse(frame, wire.MinMaxFrameSize)
		_, _ = input.Discard(size)
		if f.Kind == wire.DescriptorTransfer {
			delivered++
		}
	}
	r.settle(wire.DescriptorAccepted, 0, count-1)
	r.write((&wire.Close{}).AppendFrame(nil))
	_, err := io.Copy(io.Discard, input)
	r.NoError(err)
	runtime.ReadMemStats(&after)
	r.Less(after.Mallocs-before.Mallocs, uint64(count/4))
}
