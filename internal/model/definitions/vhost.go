package definitions

import (
	"cmp"

	"github.com/stowmq/stowmq/internal/model/topology"
)

// Metadata is what describes a vhost.
type Metadata struct {
	Description      string `json:"description"`
	Tags             Tags   `json:"tags"`
	DefaultQueueType string `json:"default_queue_type,omitempty"`
	// Protected is nil if nothing is said about deletion.
	Protected *Bool `json:"protected_from_deletion,omitempty"`
}

// VHost is a vhost's JSON shape. RabbitMQ's releases differ in whether they put
// the metadata beside the name or under its own key, so it has both.
type VHost struct {
	Name             string   `json:"name"`
	Description      string   `json:"description"`
	Tags             Tags     `json:"tags"`
	DefaultQueueType string   `json:"default_queue_type,omitempty"`
	Protected        *Bool    `json:"protected_from_deletion,omitempty"`
	Metadata         Metadata `json:"metadata"`
}

// FromVHost returns a vhost's shape.
func FromVHost(v *topology.VHost) VHost {
	metadata := Metadata{Description: v.Description, Tags: v.Tags, DefaultQueueType: v.DefaultQueueType}
	if v.Protected {
		metadata.Protected = new(Bool(true))
	}
	return VHost{Name: v.Name, Description: v.Description, Tags: v.Tags, DefaultQueueType: v.DefaultQueueType, Metadata: metadata}
}

// Record returns the vhost. What v leaves empty stays as old has it, which may be nil.
func (v VHost) Record(old *topology.VHost) *topology.VHost {
	old = cmp.Or(old, new(topology.VHost))
	r := &topology.VHost{
		Name:             v.Name,
		Description:      cmp.Or(v.Description, v.Metadata.Description, old.Description),
		DefaultQueueType: cmp.Or(defined(v.DefaultQueueType), defined(v.Metadata.DefaultQueueType), old.DefaultQueueType),
		Protected:        bool(*cmp.Or(v.Protected, v.Metadata.Protected, new(Bool(old.Protected)))),
	}
	for _, tags := range []Tags{old.Tags, v.Metadata.Tags, v.Tags} {
		if len(tags) > 0 {
			r.SetTags(tags)
		}
	}
	return r
}

// defined drops the word that some of RabbitMQ's releases export for no value.
func defined(queueType string) string {
	if queueType == "undefined" {
		return ""
	}
	return queueType
}
