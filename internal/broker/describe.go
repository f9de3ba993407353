package broker

import (
	"cmp"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// DescribeQueue follows a declaration, which has checked that the client may know of the queue.
// It may wait for other nodes, and leader is empty if none serves the queue. A name that has
// no record, as that for direct replies has none, gets one with no ID.
func (c *Client) DescribeQueue(name string) (q *topology.Queue, leader string, members []string) {
	b := c.broker
	q = b.State().Queue(c.vhost.name, name)
	if q != nil && b.cluster != nil {
		leader, members = b.cluster.Place(q)
		return q, leader, members
	}
	q = cmp.Or(q, &topology.Queue{VHost: c.vhost.name, Name: name, Type: policy.Classic})
	return q, b.options.NodeName, []string{b.options.NodeName}
}

// BindingsLike returns the bindings that have the ends and the key of like. It needs the permissions that making them does.
func (c *Client) BindingsLike(like topology.Binding) (found []*topology.Binding, err error) {
	err = c.changeBinding(like, func(plan *topology.Plan, like *topology.Binding) error {
		found = nil // a plan may be built again
		for b := range plan.BindingsTo(like.VHost, like.Destination, like.ToExchange) {
			if b.Source == like.Source && b.RoutingKey == like.RoutingKey {
				found = append(found, b)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}
