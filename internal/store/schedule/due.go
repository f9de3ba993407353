package schedule

import "time"

const (
	// batchBytes is the weight at which a batch takes no more messages.
	batchBytes = 1 << 20
	// Runs take turns, so without reading ahead each message would cost a block's
	// load. A pool has readAheadBytes for that, and a run at most runAheadBytes of
	// what is due within readAheadTime.
	readAheadBytes = 12 << 20
	runAheadBytes  = 64 << 10
	readAheadTime  = int64(5 * time.Minute)
)

// takeDue removes from the runs a batch of the messages that are due by a time.
func (s *Schedule) takeDue(by int64) (batch []Message) {
	for weight := int64(0); weight < batchBytes && !s.runs.isEmpty() && s.runs.earliest().due <= by; {
		if r := s.runs.earliest(); len(r.ahead) == 0 {
			s.readAhead(r, by+readAheadTime)
			s.runs.reorder()
			continue
		}
		m := s.runs.pop()
		weight, batch = weight+weigh(&m.Message), append(batch, m)
	}
	if s.Stopped() {
		return nil // a run may have been cut short
	}
	return batch
}

// readAhead copies the first readable message of a run, and then as many of
// those that are due by a time as its share allows. With none, the run ends.
func (s *Schedule) readAhead(r *run, by int64) {
	// By weight, or thousands of short runs would leave nothing for the long ones.
	fair := int64(readAheadBytes * float64(r.weight) / float64(s.runs.weight))
	share := min(runAheadBytes, fair, readAheadBytes-s.pool.readAhead.Load())
	var taken int64
	for m := range s.read(r.first, r.end) {
		weight := weigh(&m.Message)
		r.beyond = m.due
		if len(r.ahead) == 0 {
			r.first, r.due = m.Seq, m.due
		} else if taken+weight > share || m.due > by || m.Seq != r.first+uint64(len(r.ahead)) {
			break
		}
		r.ahead, taken = append(r.ahead, m.clone()), taken+weight
	}
	s.pool.readAhead.Add(taken)
	if len(r.ahead) == 0 {
		r.first = r.end
	}
}
