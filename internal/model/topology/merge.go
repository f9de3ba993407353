package topology

// Sequel starts a plan from the outcome of p, under the same rules of the node.
func (p *Plan) Sequel() *Plan {
	next := p.Plan()
	next.DefaultQueueType, next.House = p.DefaultQueueType, p.House
	return next
}

// A Merger decides which of a series of plans, each the Sequel of the last, may be made live as one.
//
// A broker builds all the new objects of a plan before it shows any, and applies its policies first. So
// only plans that add and remove different queues, exchanges and bindings come to the same either way.
type Merger struct {
	first *Plan
	keys  map[string]bool // of the records that the plans change, once there is a second
}

// Admit tells whether a plan may join those that were admitted before, as the first always
// may. Once it has refused one, the series is over.
func (m *Merger) Admit(p *Plan) bool {
	if m.first == nil {
		m.first = p
		return true
	}
	if m.keys == nil {
		m.keys = make(map[string]bool)
		if !m.add(m.first) {
			return false
		}
	}
	return m.add(p)
}

func (m *Merger) add(p *Plan) bool {
	for _, c := range p.Changes {
		switch c.Subject().(type) {
		case *Queue, *Exchange, *Binding:
		default:
			return false
		}
		key := c.Subject().Key()
		if m.keys[key] || c.Old != nil && c.New != nil {
			return false
		}
		m.keys[key] = true
	}
	return true
}
