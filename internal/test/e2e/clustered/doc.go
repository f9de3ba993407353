// Package clustered tests clusters of three real stowmq processes, which it
// kills and partitions under load. With -v the tests log how long service took
// to come back; they assert only that it does.
package clustered
