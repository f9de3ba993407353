package cluster

import (
	"encoding/json"
	"fmt"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
)

// identity is what a data directory knows of its place before it has heard from
// anyone. It is durable before the node casts its first vote.
type identity struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	Number  uint32 `json:"number"`
	// Generation is 0 in a directory that must rejoin.
	Generation uint32 `json:"generation"`
	// Founders are the first voters of the metadata group, if this is one of them.
	Founders []topology.Replica `json:"founders,omitempty"`
	// Nodes is the address book until the metadata has one.
	Nodes []*topology.Node `json:"nodes"`
}

func (id *identity) replica() topology.Replica { return topology.NewReplica(id.Generation, id.Number) }

// loadIdentity returns the zero identity for a directory that has none.
func loadIdentity(st *store.Store) (id identity, err error) {
	if value, ok := st.Get(broker.NodeKey); ok {
		if err := json.Unmarshal(value, &id); err != nil {
			return id, fmt.Errorf("read this node's identity: %w", err)
		}
	}
	return id, nil
}

// save makes the identity durable, in one group with what b holds.
func (id *identity) save(st *store.Store, b *store.Batch) error {
	value, err := json.Marshal(id)
	if err != nil {
		return err
	}
	b.Put(broker.NodeKey, value)
	return st.Wait(st.Commit(b))
}
