package telemetry

import "time"

func (s *scrape) writeDiskWork() {
	single(s, s.prefix+"io_write_bytes_total", s.Broker.Store().Stats().WrittenBytes, "Bytes written by commits and compactions.")
	single(s, s.prefix+"io_sync_ops_total", s.Commits.Syncs.Load(), "Syncs of the log.")
	single(s, s.prefix+"io_sync_time_seconds_total", time.Duration(s.Commits.SyncTime.Load()).Seconds(), "Time that those syncs took.")
}

func (s *scrape) writeUnpublished() {
	events, traces := s.Broker.Unpublished()
	single(s, "stowmq_events_unpublished_total", events, "Events that came too fast for the queues of the event exchange.")
	single(s, "stowmq_traces_unpublished_total", traces, "Traces that came too fast for the queues of the trace exchange, or during an alarm.")
}

func (s *scrape) writeBackups() {
	single(s, "stowmq_backups_completed_total", s.Backups.Completed.Load(), "Backups that this node has sent whole.")
	single(s, "stowmq_backups_failed_total", s.Backups.Failed.Load(), "Backups that failed, or whose reader left or stalled.")
	single(s, "stowmq_backup_last_timestamp_seconds", s.Backups.LastTaken.Load(), "The instant of the latest whole backup since the start, or 0.")
}

func (s *scrape) writeStore() {
	stats, ratio := s.Broker.Store().Stats(), 1.0
	if stored := s.Commits.StoredBytes.Load(); stored > 0 {
		ratio = float64(s.Commits.RawBytes.Load()) / float64(stored)
	}
	s.histogram(s.Commits.duration, "Time that a sync takes.")
	s.histogram(s.Commits.perSync, "Messages that share a sync.")
	single(s, "stowmq_compression_ratio", ratio, "Bytes committed for each byte stored.")
	single(s, "stowmq_store_disk_bytes", stats.DiskBytes, "Size of the data directory.")
	single(s, "stowmq_store_live_bytes", stats.LiveBytes, "Estimated size of the records still needed, before compression.")
	single(s, "stowmq_store_cache_bytes", stats.CacheBytes, "Size of the block cache.")
	single(s, "stowmq_store_segments", stats.Segments, "Segments in the log.")
	single(s, "stowmq_store_written_bytes_total", stats.WrittenBytes, "Bytes written by commits and compactions.")
	single(s, "stowmq_store_checkpoints_total", stats.Checkpoints, "Checkpoints written.")
	single(s, "stowmq_store_compactions_total", stats.Compactions, "Compactions finished.")
	single(s, "stowmq_retained_messages_dropped_early_total", stats.ShedMessages, "Retained messages dropped before their time because disk was short.")
	single(s, "stowmq_store_damaged_blocks_total", stats.DamagedBlocks, "Blocks that failed their checksum.")
}
