package amqp091

// Open returns how many connections and channels are open, without waking any.
func (s *Server) Open() (connections, channels int64) {
	// Reading the closes first keeps the differences from being negative.
	closedConnections, closedChannels := s.Churn.ConnectionsClosed.Load(), s.Churn.ChannelsClosed.Load()
	return int64(s.Churn.ConnectionsOpened.Load() - closedConnections), int64(s.Churn.ChannelsOpened.Load() - closedChannels)
}

// MaxConnections returns how many connections may be open.
func (s *Server) MaxConnections() int64 { return int64(s.options.MaxConnections) }
