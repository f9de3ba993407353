package telemetry

import "github.com/stowmq/stowmq/internal/model/topology"

// These families are the same on every node, and as in RabbitMQ no vhost filters them.

func (s *scrape) writeVHosts() {
	s.family("rabbitmq_cluster_vhost_status", "1 while the vhost runs, which it does unless the store has failed.")
	isRunning := s.Broker.Store().Err() == nil
	for v := range s.state.VHosts() {
		s.sample(labels("vhost", v.Name), float64(oneIf(isRunning)))
	}
}

func (s *scrape) writeExchangeNames() {
	each(s, "rabbitmq_cluster_exchange_name", s.readExchanges(), func(*topology.Exchange) int { return 1 }, "1 for each exchange.")
}

func (s *scrape) writeExchangeBindings() {
	type source struct{ vhost, name string }
	counts := make(map[source]int)
	for b := range s.state.Bindings() {
		counts[source{b.VHost, b.Source}]++
	}
	each(s, "rabbitmq_cluster_exchange_bindings", s.readExchanges(), func(x *topology.Exchange) int { return counts[source{x.VHost, x.Name}] },
		"Bindings that the exchange is the source of.")
}

// readExchanges leaves out the default and the internal ones.
func (s *scrape) readExchanges() (rows []row[topology.Exchange]) {
	for x := range s.state.Exchanges() {
		if x.Name != "" && !x.Internal {
			rows = append(rows, row[topology.Exchange]{labels("vhost", x.VHost, "exchange", x.Name, "type", x.Type), *x})
		}
	}
	return rows
}
