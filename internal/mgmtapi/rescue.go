package mgmtapi

import "time"

// RestoredQueue is the answer to the restore of one queue.
type RestoredQueue struct {
	// Taken is the time of the backup.
	Taken    time.Time `json:"taken"`
	Messages int64     `json:"messages"`
	// Declared is false if the messages were appended to a queue that was there.
	Declared bool     `json:"declared"`
	Bindings int      `json:"bindings"`
	Warnings []string `json:"warnings"`
}

// ReloadSecretPath has a node read the files of the cluster's secret again.
const ReloadSecretPath = "/api/stowmq/cluster-secret/reload"

// ReloadedSecret is the answer to ReloadSecretPath.
type ReloadedSecret struct {
	// Uses is the fingerprint of the secret that the node proves to know, and Accepts those that it takes from others.
	Uses    string   `json:"uses"`
	Accepts []string `json:"accepts"`
	// Unchecked are the nodes that were down.
	Unchecked []string `json:"unchecked_nodes"`
}
