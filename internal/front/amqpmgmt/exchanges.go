package amqpmgmt

import (
	"net/http"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/router"
)

func (r *request) putExchange() (response, error) {
	name, err := unescapeName(r.name)
	if err != nil {
		return response{}, err
	}
	x := topology.Exchange{Name: name, Type: string(router.Direct), Durable: true}
	err = fields{
		"type": shortText(&x.Type), "durable": flag(&x.Durable), "auto_delete": flag(&x.AutoDelete), "internal": flag(&x.Internal),
		"arguments": arguments(&x.Arguments),
	}.read(r.body)
	if err != nil {
		return response{}, err
	}
	_, err = r.client.DeclareExchange(x)
	if hasCode(err, amqp.PreconditionFailed) && !slices.Contains(router.Types(), router.Type(x.Type)) {
		err = withStatus(http.StatusBadRequest, err)
	}
	return noContent, err
}

func (r *request) deleteExchange() (response, error) {
	name, err := unescapeName(r.name)
	if err != nil {
		return response{}, err
	}
	return noContent, r.client.DeleteExchange(name, false)
}
