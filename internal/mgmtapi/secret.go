package mgmtapi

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
