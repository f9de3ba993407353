package queue

import (
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/lazyqueue"
)

// coreSettings turns what the rules have worked out into lazyqueue's own types.
func coreSettings(s policy.Settings) lazyqueue.Settings {
	overflow := [...]lazyqueue.Overflow{
		policy.DropHead:                lazyqueue.DropHead,
		policy.RejectPublish:           lazyqueue.RejectPublish,
		policy.RejectPublishDeadLetter: lazyqueue.RejectPublishDeadLetter,
	}
	return lazyqueue.Settings{
		MessageTTL: s.MessageTTL, MaxLength: s.MaxLength, MaxBytes: s.MaxBytes, DeliveryLimit: s.DeliveryLimit,
		Backoff: lazyqueue.Backoff(s.Backoff), GroupHeader: s.GroupHeader, Overflow: overflow[s.Overflow],
		DeadLetter: s.DeadLetter, SingleActive: s.SingleActive, Takeover: s.Takeover, TwoPriorities: s.TwoPriorities,
	}
}
