package migrate

import "github.com/stowmq/stowmq/internal/model/definitions"

// maxSpans is how many lines a stream's offsets may take in the output.
const maxSpans = 100

// offsetMap says which offsets the messages that a run has copied from one stream have got.
type offsetMap struct {
	// spans are the newest, since that is where consumers are.
	spans  []offsetSpan
	copied int64
	// isInDoubt is set if the target has given offsets to anything else meanwhile.
	isInDoubt bool
}

// offsetSpan is messages whose offsets are consecutive at both brokers.
type offsetSpan struct{ was, now, count int64 }

func (o *offsetMap) add(was, now int64) {
	o.copied++
	if n := len(o.spans); n > 0 {
		if last := &o.spans[n-1]; last.was+last.count == was && last.now+last.count == now {
			last.count++
			return
		}
	}
	o.spans = append(o.spans[max(len(o.spans)+1-maxSpans, 0):], offsetSpan{was, now, 1})
}

func (o *offsetMap) tell(m *migration, name definitions.Object) {
	if o.copied == 0 {
		return
	}
	m.say("Copied %d message(s) of %s, which the source keeps too. Their age counts from now", o.copied, name)
	if o.isInDoubt {
		m.say("    the target has given offsets to more than these, so the new ones cannot be told here")
	} else {
		for _, s := range o.spans {
			m.say("    offsets %d to %d are now %d to %d", s.was, s.was+s.count-1, s.now, s.now+s.count-1)
		}
	}
	m.say("    each copy has its old offset in the header %s", originalOffsetHeader)
}
