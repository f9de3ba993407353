package mgmt

import "github.com/stowmq/stowmq/lazyqueue"

// streamFigures are shown only for a stream queue.
type streamFigures struct {
	FirstOffset uint64 `json:"first_offset"`
	NextOffset  uint64 `json:"next_offset"`
	ConsumerLag uint64 `json:"consumer_lag"`
	Segments    int    `json:"segments"`
	// Readers counts consumers by the node that reads for them, which is always the leader.
	Readers map[string]int `json:"readers"`
}

func viewStream(s *lazyqueue.Stats, leader string) *streamFigures {
	return &streamFigures{s.Stream.First, s.Stream.Next, s.Stream.Lag, s.Stream.Segments, map[string]int{leader: s.Consumers}}
}
