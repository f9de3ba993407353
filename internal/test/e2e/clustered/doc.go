// Package clustered tests clusters of three real stowmq processes, which it
// kills, pauses and partitions under load. With -v the tests log how long service
// took to come back; they assert only that it does.
//
// TestEveryFeatureThroughFaults has all the delivery features on at once, and lets
// package checker judge what the clients saw. It runs one seed, and 40 in make soak.
package clustered
