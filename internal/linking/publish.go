package linking

import (
	"errors"

	"github.com/stowmq/stowmq/internal/broker/mover"
)

const (
	// maxUnsent is how much output may wait for a socket before no more is added.
	maxUnsent = 1 << 20
	// maxUnconfirmed bounds the publishes that each return or outcome is compared with.
	maxUnconfirmed = 8192
)

var errNacked = errors.New("the destination has refused it, as it does when a queue is full or cannot be reached")

// publish is a copy on its way to another broker.
type publish struct {
	isAnswered bool
	refusal    error
	// end is where it ends in the connection's output.
	end uint64
}

func refuseUnanswered(sent []publish, refusal error) {
	for i := range sent {
		if p := &sent[i]; !p.isAnswered {
			p.isAnswered, p.refusal = true, refusal
		}
	}
}

// appendOutcomes appends those of the first publishes, and returns how many that was. Without
// confirms, a publish has its outcome once the socket has written it.
func appendOutcomes(into []mover.Outcome, sent []publish, confirms bool, written uint64) (_ []mover.Outcome, count int) {
	for ; count < len(sent) && (sent[count].isAnswered || !confirms && sent[count].end <= written); count++ {
		into = append(into, mover.Outcome{Refusal: sent[count].refusal})
	}
	return into, count
}
