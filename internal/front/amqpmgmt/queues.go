package amqpmgmt

import (
	"net/http"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
)

func (r *request) queueName() (string, error) {
	if r.name == "" {
		return "", badRequest("a queue needs a name")
	}
	return unescapeName(r.name)
}

func (r *request) getQueue() (response, error) {
	name, err := r.queueName()
	if err != nil {
		return response{}, err
	}
	status, err := r.client.CheckQueue(name)
	if hasCode(err, amqp.NotFound) {
		q, _, _ := r.client.DescribeQueue(name)
		if q.ID != 0 { // its node is down
			return response{}, withStatus(http.StatusServiceUnavailable, err)
		}
		return response{}, &statusError{http.StatusNotFound, q.String() + " not found"}
	}
	if err != nil {
		return response{}, err
	}
	return r.describe(status), nil
}

func (r *request) putQueue() (response, error) {
	name, err := r.queueName()
	if err != nil {
		return response{}, err
	}
	q, exclusive := topology.Queue{Name: name, Durable: true}, false
	err = fields{
		"durable": flag(&q.Durable), "exclusive": flag(&exclusive), "auto_delete": flag(&q.AutoDelete), "arguments": arguments(&q.Arguments),
	}.read(r.body)
	if err != nil {
		return response{}, err
	}
	status, err := r.client.DeclareQueue(q, exclusive)
	if err != nil {
		return response{}, err
	}
	return r.describe(status), nil
}

func (r *request) describe(status broker.QueueStatus) response {
	q, leader, members := r.client.DescribeQueue(status.Name)
	var o object
	o.text("name", q.Name)
	o.text("vhost", q.VHost)
	o.text("type", q.Type)
	o.flag("durable", q.Durable)
	o.flag("exclusive", q.Owner != 0)
	o.flag("auto_delete", q.AutoDelete)
	o.arguments(q.Arguments)
	if leader != "" {
		o.text("leader", leader)
	}
	o.add("replicas", amqp10.AppendStrings(nil, members))
	o.add("message_count", amqp10.AppendUlong(nil, uint64(status.Messages)))
	o.add("consumer_count", amqp10.AppendUint(nil, uint32(status.Consumers)))
	if status.Created {
		return response{http.StatusCreated, o.appendTo(nil)}
	}
	return response{http.StatusOK, o.appendTo(nil)}
}

func (r *request) deleteQueue() (response, error) {
	return r.discard(func(name string) (int64, error) { return r.client.DeleteQueue(name, false, false) })
}

func (r *request) purgeQueue() (response, error) { return r.discard(r.client.Purge) }

// discard answers with how many messages have gone.
func (r *request) discard(do func(name string) (int64, error)) (response, error) {
	name, err := r.queueName()
	if err != nil {
		return response{}, err
	}
	count, err := do(name)
	var o object
	o.add("message_count", amqp10.AppendUlong(nil, uint64(count)))
	return response{http.StatusOK, o.appendTo(nil)}, err
}
