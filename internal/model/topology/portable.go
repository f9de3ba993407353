package topology

// Portable returns, in the order of All, the records that a lone broker would
// keep across a restart, with nothing that ties them to a node. Links are stopped in
// them, or a copy that is started beside the original would take messages from its sources.
func (s *State) Portable() (records []Record) {
	for r := range s.All() {
		switch r := r.(type) {
		case *Cluster, *Node:
		case *Parameter:
			if !r.IsPermit() {
				records = append(records, r)
			}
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
