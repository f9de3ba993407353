package topology

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/policy"
)

// IsStream tells whether it is a stream queue, whose consumers take nothing out of it.
func (q *Queue) IsStream() bool { return q.Type == policy.Stream }

// HasReplicatedType tells whether it is a quorum or a stream queue. Those are always durable,
// store every message as persistent, and have members wherever there is a cluster.
func (q *Queue) HasReplicatedType() bool { return q.Type == policy.Quorum || q.IsStream() }

// NotOfStreams refuses an operation that would take messages out of a stream queue.
func NotOfStreams(operation string, q *Queue) error {
	return amqp.Errorf(amqp.NotImplemented, "%s not supported by stream queues %s", operation, q)
}

// allowsStreams tells whether stream queues may be declared. A node of the first release would
// serve one as a classic queue, and the first consumer would then empty it.
func (s *State) allowsStreams() bool { return s.Cluster() == nil || s.FeatureLevel() >= LevelStreams }

// errStreamsNotAllowed refuses a stream queue, or that default type, unless allowsStreams.
var errStreamsNotAllowed = amqp.Errorf(amqp.PreconditionFailed,
	"streams need the cluster's feature level %d, which it reaches once all its nodes are up and run a release that has it", LevelStreams)

func (s *State) checkTypeAllowed(queueType string) error {
	if queueType == policy.Stream && !s.allowsStreams() {
		return errStreamsNotAllowed
	}
	return nil
}

func checkStreamArguments(q *Queue) error {
	if !q.IsStream() {
		return nil
	}
	return policy.CheckStreamArguments(q.String(), q.Arguments.Table())
}

func compareStreamArguments(q, old *Queue) error {
	if !q.IsStream() {
		return nil
	}
	return policy.CompareStreamArguments(q.String(), q.Arguments.Table(), old.Arguments.Table())
}

func clusterSize(args amqp.Table) int64 {
	copies, _ := policy.StreamCopies(args, policy.Applied{})
	return copies.Count
}
