package telemetry

// writeDelayed reports the exchanges whose holding queues this node serves, so
// that sums over a cluster are right.
func (s *scrape) writeDelayed() {
	s.family("stowmq_exchange_messages_delayed", "Messages waiting in a delayed exchange.")
	var total uint64
	missesSome := false
	for q := range s.state.HoldingQueues() {
		count, isServedHere := s.Broker.Delayed(q.VHost, q.HoldsFor)
		total += count
		missesSome = missesSome || !isServedHere
		if isServedHere && s.perObject {
			s.sample(labels("vhost", q.VHost, "exchange", q.HoldsFor), float64(count))
		}
	}
	if !s.perObject {
		s.unknownIf(missesSome && !s.Broker.HasQuorum(), func() { s.sample("", float64(total)) })
	}
}
