package linking

import (
	"errors"
	"fmt"
)

// riskyDeliveryCount is half of the delivery limit that a quorum queue has by default.
const riskyDeliveryCount = 10

// errGivenUp keeps a link from connecting again.
var errGivenUp = errors.New("so that the source does not drop it at its delivery limit, the link stays down until it is restarted")

// guardDeliveryLimit returns the error with which a relay has ended, or one that is errGivenUp.
//
// Another broker counts a delivery each time that it takes back what a link holds, as RabbitMQ
// does at its consumer_timeout. A link that is held up for hours would so lose one prefetch after another.
func (r *Relay) guardDeliveryLimit(err error) error {
	oldest, obstacle := r.Oldest(), r.Progress().HeldUpBy()
	if oldest == nil || obstacle == "" {
		return err
	}
	if count := r.source.riskedDeliveries(oldest); count >= riskyDeliveryCount {
		return fmt.Errorf("%w. A message that is held up (%s) has been delivered %d times: %w", err, obstacle, count+1, errGivenUp)
	}
	return err
}
