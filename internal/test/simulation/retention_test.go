package simulation

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/store"
)

// retainAll is the argument of a queue that forgets nothing while a simulation lasts.
var retainAll = amqp.Field{Name: "x-retention-age", Value: amqp.String("1D")}

// ended is a letter that a queue has retained.
type ended struct {
	*letter
	outcome retention.Outcome
}

func describeEnded(label string, outcome retention.Outcome) string {
	return label + ":" + outcome.String()
}

func (q modelQueue) describeRetained() string {
	var all []string
	for _, e := range q.retained {
		all = append(all, describeEnded(e.label, e.outcome))
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

// readRetained is describeRetained for a real queue.
func readRetained(q *queue.Queue) (string, error) {
	scan := store.ScanRetained(q.Streams(), retention.Filter{}, nil)
	defer scan.Close()
	var all []string
	for {
		switch m, err := scan.Next(); {
		case errors.Is(err, io.EOF):
			if int64(len(all)) != q.Stats().Retained.Count {
				return "", errors.New("the count of retained messages differs from those that can be read")
			}
			slices.Sort(all)
			return strings.Join(all, " "), nil
		case err != nil:
			return "", err
		case m != nil:
			var props amqp.Properties
			if err := props.Parse(m.Props); err != nil {
				return "", err
			}
			all = append(all, describeEnded(labelOf(props.Text(amqp.PropMessageID), m.Body), m.Ending.Outcome))
		}
	}
}
