// Package definitions reads and writes RabbitMQ's definitions format: one JSON
// document with the users, vhosts, permissions, policies, parameters, exchanges,
// queues and bindings of a broker or of one vhost. It owns the JSON shape of each
// of those, which the HTTP API shares; the rules are the topology's.
//
// An import is one atomic change. No report or error holds a password, a hash
// or a parameter's value. Any goroutine may call the package, and it keeps none
// of the bytes that it is given.
package definitions

import (
	"fmt"
	"iter"

	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/version"
)

// Document is an export. The export of one vhost has no sections for what
// belongs to the whole broker, and its records name no vhost.
type Document struct {
	RabbitVersion       string `json:"rabbit_version"`
	RabbitMQVersion     string `json:"rabbitmq_version"`
	ProductName         string `json:"product_name"`
	ProductVersion      string `json:"product_version"`
	Format              string `json:"rabbitmq_definition_format"`
	OriginalClusterName string `json:"original_cluster_name,omitempty"`
	OriginalVHostName   string `json:"original_vhost_name,omitempty"`
	Explanation         string `json:"explanation"`

	Metadata *Metadata `json:"metadata,omitempty"`
	// Description repeats that in Metadata, and is only written.
	Description *string `json:"description,omitempty"`
	Limits      Limits  `json:"limits,omitzero"`

	Users            []User            `json:"users,omitzero"`
	VHosts           []VHost           `json:"vhosts,omitzero"`
	Permissions      []Permission      `json:"permissions,omitzero"`
	TopicPermissions []TopicPermission `json:"topic_permissions,omitzero"`
	Parameters       []Parameter       `json:"parameters"`
	GlobalParameters []GlobalParameter `json:"global_parameters,omitzero"`
	Policies         []Policy          `json:"policies"`
	Queues           []Queue           `json:"queues"`
	Exchanges        []Exchange        `json:"exchanges"`
	Bindings         []Binding         `json:"bindings"`
}

func (d *Document) isEmpty() bool {
	return d.OriginalVHostName == "" && len(d.Limits)+len(d.Users)+len(d.VHosts)+len(d.Permissions)+len(d.TopicPermissions)+
		len(d.Parameters)+len(d.GlobalParameters)+len(d.Policies)+len(d.Queues)+len(d.Exchanges)+len(d.Bindings) == 0
}

// Export returns the definitions of a vhost, or of all if vhost is empty. It
// leaves out built-in exchanges, and exclusive queues with their bindings.
func Export(state *topology.State, vhost, clusterName string) Document {
	var scope []string
	if vhost != "" {
		scope = []string{vhost}
	}
	isShared := func(q *topology.Queue) bool { return q.Owner == 0 }
	doc := Document{
		RabbitVersion:   version.RabbitMQ,
		RabbitMQVersion: version.RabbitMQ,
		ProductName:     version.Product,
		ProductVersion:  version.Version,
		Parameters:      Parameters(state, scope...),
		Policies:        convert(state.Policies(false, scope...), FromPolicy),
		Queues:          convert(where(state.Queues(scope...), isShared), FromQueue),
		Exchanges:       convert(where(state.Exchanges(scope...), func(x *topology.Exchange) bool { return !x.BuiltIn() }), FromExchange),
		Bindings: convert(where(state.Bindings(scope...), func(b *topology.Binding) bool {
			return b.ToExchange || isShared(state.Queue(b.VHost, b.Destination))
		}), FromBinding),
	}
	if vhost == "" {
		doc.describeCluster(state, clusterName)
	} else {
		doc.describeVHost(state, vhost)
	}
	return doc
}

func (d *Document) describeCluster(state *topology.State, name string) {
	d.Format, d.OriginalClusterName = "cluster", name
	d.Explanation = fmt.Sprintf("Definitions of cluster '%s'", name)
	d.Users = convert(state.Users(), func(u *topology.User) User { return FromUser(state, u) })
	d.VHosts = convert(state.VHosts(), FromVHost)
	d.Permissions = convert(state.Permissions(), FromPermission)
	d.TopicPermissions = convert(state.TopicPermissions(), FromTopicPermission)
	d.GlobalParameters = convert(state.GlobalParameters(), FromGlobalParameter)
}

func (d *Document) describeVHost(state *topology.State, name string) {
	d.Format, d.OriginalVHostName = "single_virtual_host", name
	d.Explanation = fmt.Sprintf("Definitions of virtual host '%s'", name)
	if v := state.VHost(name); v != nil {
		d.Metadata, d.Description = new(FromVHost(v).Metadata), new(v.Description)
	}
	d.Limits = VHostLimits(state, name)
	for i := range d.Parameters {
		d.Parameters[i].VHost = ""
	}
	for i := range d.Policies {
		d.Policies[i].VHost = ""
	}
	for i := range d.Queues {
		d.Queues[i].VHost = ""
	}
	for i := range d.Exchanges {
		d.Exchanges[i].VHost = ""
	}
	for i := range d.Bindings {
		d.Bindings[i].VHost = ""
	}
}

// convert never returns nil, so that an empty section is written as [].
func convert[R, S any](records iter.Seq[R], shape func(R) S) []S {
	shapes := []S{}
	for r := range records {
		shapes = append(shapes, shape(r))
	}
	return shapes
}

func where[R any](records iter.Seq[R], keep func(R) bool) iter.Seq[R] {
	return func(yield func(R) bool) {
		records(func(r R) bool { return !keep(r) || yield(r) })
	}
}
