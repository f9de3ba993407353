package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
)

// nodeRecord is what a data directory knows of its place before it has heard from
// anyone. It is durable before the node casts its first vote.
type nodeRecord struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	Number  uint32 `json:"number"`
	// Generation is 0 in a directory that must rejoin.
	Generation uint32 `json:"generation"`
	// Founders are the first voters of the metadata group, if this is one of them.
	Founders []topology.Replica `json:"founders,omitempty"`
	// Nodes is the address book until the metadata has one.
	Nodes []*topology.Node `json:"nodes"`
	// RequiredLevel is the feature level that a release must know to open the
	// directory, or to be this node's peer. It is 0 until the cluster is ready to rise.
	RequiredLevel topology.FeatureLevel `json:"required_level,omitempty"`

	// Peers are those of the latest start, whose addresses may be newer than the definitions'.
	Peers []config.Peer `json:"peers,omitempty"`
	// Replaces are the ids of the clusters that this one was forced out of, oldest first.
	Replaces []string `json:"replaces,omitempty"`
	// Forcing is set from the first step of Detach until its last.
	Forcing bool `json:"forcing,omitempty"`
	// ReplacedBy is the node from which this one has heard that its cluster has been replaced.
	ReplacedBy string `json:"replaced_by,omitempty"`
}

// isDetached tells whether the directory has been forced, and has yet to found its new cluster.
func (id *nodeRecord) isDetached() bool { return id.Cluster == "" && len(id.Replaces) > 0 }

func (id *nodeRecord) checkLevel(known topology.FeatureLevel) error {
	if id.RequiredLevel > known {
		return fmt.Errorf("the data directory needs feature level %d and this release has %d; run a newer release", id.RequiredLevel, known)
	}
	return nil
}

// checkUsable fails with ErrRefused if no node of a feature level may start from the directory.
func (id *nodeRecord) checkUsable(known topology.FeatureLevel) error {
	switch err := id.checkLevel(known); {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrRefused, err)
	case id.Forcing:
		return errForcing
	case id.ReplacedBy != "":
		return replacedError(id.ReplacedBy)
	}
	return nil
}

func (id *nodeRecord) replica() topology.Replica {
	return topology.NewReplica(id.Generation, id.Number)
}

// loadNodeRecord returns the zero node record for a directory that has none.
func loadNodeRecord(st *store.Store) (id nodeRecord, err error) {
	if value, ok := st.Get(broker.NodeKey); ok {
		if err := json.Unmarshal(value, &id); err != nil {
			return id, fmt.Errorf("read this node's identity: %w", err)
		}
	}
	return id, nil
}

// recoverNodeRecord is loadNodeRecord, and takes what it can from the stored definitions
// if a repair has lost the record.
func recoverNodeRecord(st *store.Store, stored *topology.State, name string) (nodeRecord, error) {
	id, err := loadNodeRecord(st)
	if cluster := stored.Cluster(); err == nil && id.Cluster == "" && cluster != nil {
		id = nodeRecord{Cluster: cluster.ID, Name: name, RequiredLevel: cluster.FeatureLevel}
	}
	return id, err
}

// save makes the node record durable, in one group with what b holds.
func (id *nodeRecord) save(st *store.Store, b *store.Batch) error {
	value, err := json.Marshal(id)
	if err != nil {
		return err
	}
	b.Put(broker.NodeKey, value)
	return cmp.Or(st.Wait(st.Commit(b)), st.Err()) // a failed store ignores commits
}

// updateNodeRecord durably changes what the next start will find.
func (c *Cluster) updateNodeRecord(change func(*nodeRecord)) error {
	c.savedMu.Lock()
	defer c.savedMu.Unlock()
	change(&c.saved)
	return c.saved.save(c.store, new(store.Batch))
}

// notePeers keeps the configured peers, for force-alone to look for.
func (c *Cluster) notePeers() error {
	peers := c.options.Config.Peers
	if slices.Equal(c.id.Peers, peers) {
		return nil
	}
	return c.updateNodeRecord(func(id *nodeRecord) { id.Peers = peers })
}

func (c *Cluster) requiredLevel() topology.FeatureLevel {
	c.savedMu.Lock()
	defer c.savedMu.Unlock()
	return c.saved.RequiredLevel
}
