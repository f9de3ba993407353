package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/stowmq/stowmq/internal/broker"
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

func (c *Cluster) requiredLevel() topology.FeatureLevel {
	c.savedMu.Lock()
	defer c.savedMu.Unlock()
	return c.saved.RequiredLevel
}
