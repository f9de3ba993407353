package telemetry

import (
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/model/links"
)

// readLinks returns the links that this node reports: its own, and if it leads the
// definitions, those that no node has.
func (s *scrape) readLinks() []links.Status {
	own := s.Links.OwnStatuses()
	if s.Cluster != nil && s.Status().Metadata.Leader != s.Config.NodeName {
		return own
	}
	// One that leaves this node between the two readings is in both, and no series may be on a page twice.
	return append(own, slices.DeleteFunc(s.Links.Unplaced(), func(l links.Status) bool {
		_, isOwn := slices.BinarySearchFunc(own, l.ID, links.Status.Compare)
		return isOwn
	})...)
}

func (s *scrape) writeLinks() {
	var all, running []row[links.Status]
	shovels, federated := make(map[string]int), make(map[string]int)
	for _, l := range s.readLinks() {
		r := row[links.Status]{labels("vhost", l.VHost, "kind", string(l.Kind), "link", l.Name), l}
		all = append(all, r)
		if l.State == links.Running {
			running = append(running, r)
		}
		if l.Kind.IsFederation() {
			federated[l.FederationState()]++
		} else {
			shovels[string(l.State)]++
		}
	}
	s.writeByStatus("rabbitmq_shovel_dynamic", shovels, "Shovels, by their state.")
	s.writeByStatus("rabbitmq_federation_links", federated, "Federation links, by their state.")

	summed(s, "stowmq_link_stopped", all, func(l *links.Status) int { return oneIf(l.State == links.Stopped) }, "1 while the link waits for someone to start it.")
	summed(s, "stowmq_link_down", all, func(l *links.Status) int { return oneIf(l.State == links.Starting || l.State == links.Terminated) },
		"1 while the link should run and does not.")
	summed(s, "stowmq_link_held_up", running, func(l *links.Status) int { return oneIf(l.HeldUpBy() != "") },
		"1 while the destination blocks the link, or does not take its oldest message.")
	summed(s, "stowmq_link_messages_backlog", running, func(l *links.Status) int64 { return l.Backlog }, "Messages that are ready at the link's source.")
	summed(s, "stowmq_link_messages_unsettled", running, func(l *links.Status) int { return l.Unsettled() }, "Messages that the link has taken and not yet acknowledged.")
	if s.perObject { // a sum would go down whenever a link leaves
		each(s, "stowmq_link_messages_forwarded_total", all, func(l *links.Status) uint64 { return l.Forwarded }, "Messages that the link has passed on.")
	}
}

// writeByStatus has no sample for a status that no link has. Alerts that were written for RabbitMQ count on that.
func (s *scrape) writeByStatus(name string, counts map[string]int, help string) {
	s.family(name, help)
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		s.sample(labels("status", status), float64(counts[status]))
	}
}
