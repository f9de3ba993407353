package preview

import (
	"fmt"
	"strings"

	"github.com/stowmq/stowmq/internal/model/topology"
)

// The kinds of object.
const (
	KindUser            = "user"
	KindUserLimit       = "user_limit"
	KindVHost           = "vhost"
	KindVHostLimit      = "vhost_limit"
	KindPermission      = "permission"
	KindTopicPermission = "topic_permission"
	KindParameter       = "parameter"
	KindGlobalParameter = "global_parameter"
	KindPolicy          = "policy"
	KindOperatorPolicy  = "operator_policy"
	KindQueue           = "queue"
	KindExchange        = "exchange"
	KindBinding         = "binding"
	KindNode            = "node"
)

// Object names something that is declared.
type Object struct {
	Kind  string `json:"kind"`
	VHost string `json:"vhost"`
	Name  string `json:"name"`
}

func (o Object) String() string {
	text := fmt.Sprintf("%s %q", strings.ReplaceAll(o.Kind, "_", " "), o.Name)
	if o.VHost != "" {
		text += fmt.Sprintf(" in vhost %q", o.VHost)
	}
	return text
}

// Identify names a record.
func Identify(r topology.Record) Object {
	o := Object{}
	o.VHost, _ = topology.VHostOf(r)
	switch r := r.(type) {
	case *topology.User:
		o.Kind, o.Name = KindUser, r.Name
	case *topology.UserLimit:
		o.Kind, o.Name = KindUserLimit, r.User+"/"+r.Name
	case *topology.VHost:
		o.Kind, o.Name = KindVHost, r.Name
	case *topology.VHostLimit:
		o.Kind, o.Name = KindVHostLimit, r.Name
	case *topology.Permission:
		o.Kind, o.Name = KindPermission, r.User
	case *topology.TopicPermission:
		o.Kind, o.Name = KindTopicPermission, r.User+"/"+r.Exchange
	case *topology.Parameter:
		o.Kind, o.Name = KindParameter, r.Component+"/"+r.Name
	case *topology.GlobalParameter:
		o.Kind, o.Name = KindGlobalParameter, r.Name
	case *topology.Policy:
		o.Kind, o.Name = KindPolicy, r.Name
		if r.Operator {
			o.Kind = KindOperatorPolicy
		}
	case *topology.Queue:
		o.Kind, o.Name = KindQueue, r.Name
	case *topology.Exchange:
		o.Kind, o.Name = KindExchange, r.Name
	case *topology.Binding:
		destinationKind := KindQueue
		if r.ToExchange {
			destinationKind = KindExchange
		}
		o.Kind, o.Name = KindBinding, BindingName(r.Source, destinationKind, r.Destination, string(r.RoutingKey))
	case *topology.Node:
		o.Kind, o.Name = KindNode, r.Name
	}
	return o
}

// BindingName is the Name of a binding's Object.
func BindingName(source, destinationKind, destination, key string) string {
	return fmt.Sprintf("%s -> %s %s (key '%s')", source, destinationKind, destination, key)
}
