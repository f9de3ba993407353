package migrate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/policy"
)

var (
	errLinkWouldRun = errors.New("RabbitMQ cannot store a link without running it: clear it at the source, and set it at the target when it should run there")
	errReserved     = errors.New("its name starts with amq., and RabbitMQ imports no such queue")
)

// adapt gives an object the form in which RabbitMQ takes it, and tells whether the target then
// lacks it. old is the target's object of that name, or nil. An error says why it cannot be taken.
func (im *rabbitImport) adapt(it, old *item) (isChange bool, err error) {
	switch {
	case it.section == "queues":
		return im.adaptQueue(it)
	case it.section == "exchanges":
		return old == nil, im.checkExchange(it, old)
	case old != nil && old.content() == it.content():
		return false, nil
	case it.isPolicy():
		err = im.adaptPolicy(it, old)
	case it.section == "parameters" && links.IsLink(it.Component):
		err = errLinkWouldRun
	case it.section == "bindings":
		for _, end := range it.ends() {
			if im.missing[end] {
				err = fmt.Errorf("the target cannot have its %s", end.Kind)
			}
		}
	}
	return old == nil || old.content() != it.content(), err
}

// decodeQueue reads a queue that StowMQ has exported.
func decodeQueue(it *item) (*queue, error) {
	q := new(queue)
	err := json.Unmarshal(it.raw, q)
	q.Type = cmp.Or(q.Arguments.Text("x-queue-type"), q.Type, policy.Classic)
	return q, err
}

func (im *rabbitImport) adaptQueue(it *item) (isNew bool, err error) {
	q, err := decodeQueue(it)
	if err != nil {
		return false, err
	}
	for _, name := range im.target.rabbit.refusedArguments(q.Type) {
		if _, has := q.Arguments.Get(name); has {
			q.Arguments.Delete(name)
			im.differs(it, fmt.Sprintf("RabbitMQ refuses the argument %s on a %s queue, so it is left out", name, q.Type),
				"take it out of the clients' declarations, which would fail with 406")
		}
	}
	it.raw = encode(definitions.Queue{Name: q.Name, VHost: q.VHost, Durable: definitions.Bool(q.Durable), AutoDelete: it.AutoDelete, Arguments: q.Arguments})
	old, subject := im.queues[q.object()], fmt.Sprintf("queue '%s' in vhost '%s'", q.Name, q.VHost)
	switch {
	case old != nil:
		return false, withoutCode(cmp.Or(
			policy.Inequivalent(subject, "durable", q.Durable, old.Durable),
			policy.Inequivalent(subject, "auto_delete", q.AutoDelete, old.AutoDelete),
			policy.Inequivalent(subject, "x-queue-type", q.Type, old.Type),
			policy.CompareQueueArguments(subject, q.Arguments, old.Arguments),
		))
	case strings.HasPrefix(q.Name, "amq."):
		return false, errReserved
	}
	return true, nil
}

func (im *rabbitImport) checkExchange(it, old *item) error {
	if old == nil {
		if !slices.Contains(im.target.overview.ExchangeTypes, named{it.Type}) {
			return fmt.Errorf("RabbitMQ lacks the exchange type %s: enable its plugin there", it.Type)
		}
		return nil
	}
	var x, present definitions.Exchange
	if err := cmp.Or(json.Unmarshal(it.raw, &x), json.Unmarshal(old.raw, &present)); err != nil {
		return err
	}
	subject := fmt.Sprintf("exchange '%s' in vhost '%s'", x.Name, x.VHost)
	return withoutCode(cmp.Or(
		policy.Inequivalent(subject, "type", x.Type, present.Type),
		policy.Inequivalent(subject, "durable", bool(x.Durable), bool(present.Durable)),
		policy.Inequivalent(subject, "auto_delete", bool(x.AutoDelete), bool(present.AutoDelete)),
		policy.Inequivalent(subject, "internal", bool(x.Internal), bool(present.Internal)),
		policy.CompareExchangeArguments(subject, x.Arguments, present.Arguments),
	))
}

// withoutCode drops the name of an error's AMQP code, as an import's report does.
func withoutCode(err error) error {
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		return errors.New(refusal.Detail)
	}
	return err
}

// decodePolicy reads a policy or an operator policy. For nil it returns the zero value.
func decodePolicy(it *item) (p definitions.Policy, err error) {
	switch {
	case it == nil:
	case it.section == "policies":
		err = json.Unmarshal(it.raw, &p)
	default:
		err = json.Unmarshal(it.raw, &struct{ Value *definitions.Policy }{&p})
	}
	return p, err
}

// adaptPolicy leaves out the keys that RabbitMQ lacks, for any of which it would refuse the whole policy.
func (im *rabbitImport) adaptPolicy(it, old *item) error {
	p, err := decodePolicy(it)
	present, presentErr := decodePolicy(old)
	if err != nil || presentErr != nil {
		return cmp.Or(err, presentErr)
	}
	rabbit, isOperator, original := im.target.rabbit, it.section != "policies", p.Definition
	p.Definition = slices.DeleteFunc(original.Clone(), func(f amqp.Field) bool {
		switch there, has := present.Definition.Get(f.Name); {
		case has && there.Equal(f.Value), rabbit.takesPolicyKey(f.Name, isOperator):
			return false
		case strings.HasPrefix(f.Name, "federation-upstream"):
			im.differs(it, fmt.Sprintf("the policy key %s is left out, since RabbitMQ could start links for it at once", f.Name),
				"add it at the target when those links should run there")
		default:
			im.differs(it, fmt.Sprintf("RabbitMQ lacks the policy key %s, so it is left out", f.Name),
				"have the clients do without it; what changes for each queue is named by itself")
		}
		return true
	})
	if len(p.Definition) == 0 {
		return errors.New("RabbitMQ can take none of its keys")
	}
	// Without its ha- keys, it would begin to reach the quorum queues that have passed over it.
	reachesQuorum := func(rules policy.Rules, definition amqp.Table) bool {
		return rules.Reaches(policy.Quorum, p.ApplyTo, definition)
	}
	if !reachesQuorum(policy.Own, original) && reachesQuorum(rabbit.rules, p.Definition) && p.ApplyTo == "queues" && rabbit.since(3, 12) {
		p.ApplyTo = "classic_queues"
	}
	it.raw = encode(p)
	if isOperator {
		it.raw = encode(definitions.Parameter{VHost: it.VHost, Component: it.Component, Name: it.Name, Value: it.raw})
	}
	return nil
}

func (im *rabbitImport) differs(it *item, text, remedy string) {
	im.report.findings = append(im.report.findings, finding{it.object(), differs(text, remedy)})
}

// refusedArguments returns those that belong to other types of queue. It stores any that it does not know.
func (r *rabbitMQ) refusedArguments(queueType string) []string {
	streams := []string{"x-max-age", "x-stream-max-segment-size-bytes", "x-stream-filter-size-bytes", "x-initial-cluster-size"}
	switch queueType {
	case policy.Stream:
		return nil // StowMQ has refused the same
	case policy.Quorum:
		return append(streams, "x-max-priority", "x-queue-mode", "x-queue-version", "x-queue-master-locator")
	}
	return append(streams, "x-delivery-limit", "x-dead-letter-strategy", "x-quorum-initial-group-size", "x-max-in-memory-length", "x-max-in-memory-bytes")
}

func (r *rabbitMQ) takesPolicyKey(key string, isOperator bool) bool {
	switch key {
	case "expires", "message-ttl", "max-length", "max-length-bytes", "max-in-memory-length", "max-in-memory-bytes", "delivery-limit", "queue-master-locator":
		return true
	case "overflow", "queue-version", "target-group-size":
		return !isOperator || r.since(3, 13)
	case "alternate-exchange", "dead-letter-exchange", "dead-letter-routing-key", "queue-mode", "queue-leader-locator",
		"max-age", "stream-max-segment-size-bytes", "stream-filter-size-bytes", "initial-cluster-size":
		return !isOperator
	case "dead-letter-strategy":
		return !isOperator && r.since(3, 10)
	case "consumer-timeout":
		return !isOperator && r.since(3, 12)
	case "delayed-retry-type", "delayed-retry-min", "delayed-retry-max":
		return !isOperator && r.since(4, 3)
	case dedupPlugin:
		return !isOperator && r.deduplicates
	}
	return strings.HasPrefix(key, "ha-") && !r.since(4, 0)
}
