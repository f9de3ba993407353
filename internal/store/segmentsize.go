package store

// SegmentSize returns about how large the files of the log get.
func (s *Store) SegmentSize() int64 { return s.opts.SegmentSize }
