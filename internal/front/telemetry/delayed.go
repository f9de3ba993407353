package telemetry

// writeDelayed reports the exchanges whose holding queues this node serves, so
// that sums over a cluster are right.
func (s Sources) writeDelayed(p *page, perExchange bool) {
	p.family("stowmq_exchange_messages_delayed", "Messages waiting in a delayed exchange.")
	var total uint64
	for q := range s.Broker.State().HoldingQueues() {
		count, isServedHere := s.Broker.Delayed(q.VHost, q.HoldsFor)
		total += count
		if isServedHere && perExchange {
			p.sample(labels("vhost", q.VHost, "exchange", q.HoldsFor), float64(count))
		}
	}
	if !perExchange {
		p.sample("", float64(total))
	}
}
