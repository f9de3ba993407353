package topology

// Portable returns, in the order of All, the records that a lone broker would
// keep across a restart, with nothing that ties them to a node.
func (s *State) Portable() (records []Record) {
	for r := range s.All() {
		switch r := r.(type) {
		case *Cluster, *Node:
		case *Queue:
			if x := s.Exchange(r.VHost, r.HoldsFor); r.Durable && (!r.IsHolding() || x != nil && x.Durable) {
				unplaced := *r
				unplaced.Placement = Placement{}
				records = append(records, &unplaced)
			}
		case *Exchange:
			if r.Durable {
				unplaced := *r
				unplaced.Home = 0
				records = append(records, &unplaced)
			}
		default:
			if IsDurable(r) {
				records = append(records, r)
			}
		}
	}
	return records
}
