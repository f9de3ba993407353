package topology

import (
	"encoding/json"
	"errors"
	"slices"
)

// protectedTag is how VHost.Protected is stored. A field of its own would need a
// feature level, and a new cluster begins at the first: one that is formed from
// a file of definitions could not take over a protected vhost.
// A node of the first release shows the tag and keeps it.
const protectedTag = "stowmq:protected-from-deletion"

// ErrProtected refuses to delete a vhost.
var ErrProtected = errors.New("it is protected from deletion")

// storedVHost is a VHost without its methods.
type storedVHost VHost

// MarshalJSON implements json.Marshaler.
func (v *VHost) MarshalJSON() ([]byte, error) {
	stored := storedVHost(*v)
	if v.Protected {
		stored.Tags = append(slices.Clip(v.Tags), protectedTag)
	}
	return json.Marshal(stored)
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *VHost) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, (*storedVHost)(v))
	v.SetTags(v.Tags)
	return err
}

// SetTags replaces the vhost's tags. Those that a node of the first release has
// exported may have its protection among them.
func (v *VHost) SetTags(tags []string) {
	v.Tags = nil
	for _, tag := range tags {
		if tag == protectedTag {
			v.Protected = true
		} else {
			v.Tags = append(v.Tags, tag)
		}
	}
}

// DeleteVHost is Delete for a vhost. It fails if there is none, or with ErrProtected.
func (p *Plan) DeleteVHost(name string) error {
	if err := p.needVHost(name); err != nil {
		return err
	}
	v := p.VHost(name)
	if v.Protected {
		return ErrProtected
	}
	p.Delete(v)
	return nil
}
