package telemetry

// writeStreamFigures writes nothing on a node that serves no stream queue.
func (s *scrape) writeStreamFigures() {
	var streams []row[queueReading]
	for _, q := range s.served() {
		if q.of.core.IsStream() {
			streams = append(streams, q)
		}
	}
	if len(streams) == 0 {
		return
	}
	summed(s, "rabbitmq_stream_segments", streams, func(q *queueReading) int { return q.Stream.Segments }, "Files of the log that hold some of a stream's messages.")
	folded(s, "stowmq_stream_consumer_lag", streams, func(q *queueReading) uint64 { return q.Stream.Lag }, highest,
		"Messages that the consumer which is furthest behind has yet to come to.")
	if s.perObject {
		each(s, "stowmq_stream_first_offset", streams, func(q *queueReading) uint64 { return q.Stream.First }, "Offset of the oldest message that is kept.")
		each(s, "stowmq_stream_next_offset", streams, func(q *queueReading) uint64 { return q.Stream.Next }, "Offset that the next message will get.")
	}
}
