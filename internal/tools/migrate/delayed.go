package migrate

import (
	"context"
	"fmt"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/router"
)

// countDelayed returns how many messages wait in each of the source's delayed exchanges, which
// no client can take from there. It warns of those for which the source has no count.
func (m *migration) countDelayed(ctx context.Context, source *layout) (map[definitions.Object]int, error) {
	counts := make(map[definitions.Object]int)
	for name, x := range source.exchanges {
		if router.Type(x.Type) != router.Delayed {
			continue
		}
		var figures struct {
			Delayed *int `json:"messages_delayed"`
		}
		switch err := m.source.get(ctx, path("exchanges", name.VHost, name.Name), &figures); {
		case isMissing(err):
		case err != nil:
			return nil, fmt.Errorf("%s: count the messages that wait in %s: %w", m.source.flag, name, err)
		case figures.Delayed == nil:
			m.warnOfDelayed(name)
		case *figures.Delayed > 0:
			counts[name] = *figures.Delayed
		}
	}
	return counts, nil
}

func (m *migration) warnOfDelayed(exchange definitions.Object) {
	m.warnOnce("messages that wait in %s cannot be seen or moved: run this again when they are due", exchange)
}
