package router

import (
	"fmt"
	"testing"
)

func BenchmarkRepeatedRoute(b *testing.B) {
	f := crowded(b, Topic, 10_000)
	m := message("x", "orders.7.created")
	for b.Loop() {
		f.Route(m, &f.res)
	}
}

func BenchmarkRoute(b *testing.B) {
	for _, c := range []struct {
		kind     Type
		bindings int
	}{{Direct, 10}, {Direct, 100_000}, {Topic, 10}, {Topic, 100_000}, {Fanout, 10}, {Headers, 10}, {ConsistentHash, 10}} {
		b.Run(fmt.Sprint(c.kind, "/", c.bindings), func(b *testing.B) {
			f := crowded(b, c.kind, c.bindings)
			var messages [8]*Message
			for i := range messages {
				messages[i] = message("x", keyFor(c.kind, i), number("n", int32(i)))
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				f.Route(messages[i%len(messages)], &f.res)
			}
		})
	}
}

func BenchmarkBindAndUnbindAmong100000(b *testing.B) {
	for _, kind := range []Type{Direct, Fanout, Topic, Headers, ConsistentHash} {
		b.Run(string(kind), func(b *testing.B) {
			f := crowded(b, kind, 100_000)
			for b.Loop() {
				f.Unbind(f.bind("x", Queue("extra"), keyFor(kind, 200_000)))
			}
		})
	}
}
