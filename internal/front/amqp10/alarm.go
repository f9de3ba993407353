package amqp10

import wire "github.com/stowmq/stowmq/internal/amqp10"

// During an alarm, each session on which the client publishes has its incoming window shut. The client then
// keeps its messages, and its outcomes and credit still arrive. One that sends on is stalled by the endpoint.

// followAlarm shuts or opens the windows if an alarm has begun or ended.
func (c *connection) followAlarm() {
	isAlarmed := c.port.Options.Alarms.Reason() != ""
	if isAlarmed == c.isAlarmed {
		return
	}
	c.isAlarmed = isAlarmed
	for _, s := range c.sessions {
		isToShut := s.mustWait()
		if isToShut {
			c.endpoint.ExpectPause()
		}
		if isToShut || s.incomingWindow == 0 {
			s.sendFlow(wire.Flow{})
		}
	}
}

// mustWait is false for a session that only carries management requests, which may be needed to end the alarm.
func (s *session) mustWait() bool {
	if s.conn.isAlarmed {
		for _, l := range s.links {
			if in, ok := l.(*incomingLink); ok && in.address != managementAddress {
				return true
			}
		}
	}
	return false
}

// Blocked implements endpoint.Protocol. The shut windows are all the notice that AMQP 1.0 has.
func (*connection) Blocked(string) {}
