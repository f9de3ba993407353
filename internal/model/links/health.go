package links

// HeldUpBy says why a running link passes nothing on, or is empty if nothing stops it.
func (p Progress) HeldUpBy() string {
	if p.Blocked != "" {
		return "the destination blocks publishers: " + p.Blocked
	}
	return p.Held
}

// Unsettled counts the messages that a link has taken from its source and not yet settled there.
func (p Progress) Unsettled() int { return p.Pending + p.Unconfirmed }

// FederationState is RabbitMQ's word for the state of a federation link.
func (s Status) FederationState() string {
	if s.State == Terminated {
		return "error"
	}
	return string(s.State)
}
