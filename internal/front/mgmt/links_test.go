package mgmt_test

import (
	"strings"
	"testing"
)

// shovel is one from the queue "in" to "out" on this broker, with further settings.
func shovel(settings ...string) string {
	return `{"src-uri":"amqp://","src-queue":"in","dest-uri":"amqp://","dest-queue":"out"` + strings.Join(append([]string{""}, settings...), ",") + `}`
}

func (r *rig) setShovel(name, value string) {
	r.t.Helper()
	r.want(201, "PUT parameters/shovel/%2F/"+name, `{"value":`+value+`}`)
}

func (r *rig) importStopped(component, name, value string) {
	r.t.Helper()
	a := r.do("POST definitions?links_stopped=true", `{"parameters":[{"vhost":"/","component":"`+component+`","name":"`+name+`","value":`+value+`}]}`)
	r.Less(a.status, 300, a.body)
}

const labelsOfS = " vhost=/ kind=shovel link=s"

func TestShovelStatusSaysWhatHoldsItUp(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.wantJSON("shovels", `[]`)
	r.want(404, "GET shovels/missing", "")
	r.setShovel("s", shovel(`"src-predeclared":true`, `"src-delete-after":9`, `"src-prefetch-count":2`, `"dest-queue-args":{"x-max-length":1,"x-overflow":"reject-publish"}`))
	r.awaitBody("shovels", `"state":"terminated","reason":"source: NOT_FOUND - no queue 'in'`)
	r.awaitSamples("/metrics", samples{"stowmq_link_down" + labelsOfS: 1, "rabbitmq_shovel_dynamic status=terminated": 1})

	c := r.dial()
	c.Send("", c.DurableQueue("in", nil), "1", "2", "3", "4", "5")
	r.awaitBody("shovels", `"held_up_by":"`)
	r.want(204, "DELETE shovels/vhost/%2F/s/restart", "") // so that it asks for its backlog at once
	r.awaitBody("shovels/%2F", `"forwarded":0`)
	r.awaitSamples("/metrics", samples{
		"stowmq_link_down" + labelsOfS: 0, "stowmq_link_held_up" + labelsOfS: 1, "stowmq_link_messages_unsettled" + labelsOfS: 2,
		"stowmq_link_messages_backlog" + labelsOfS: 2, "rabbitmq_shovel_dynamic status=running": 1,
	})
	r.wantJSON("shovels?columns=name,vhost,type,state,blocked_status,src_uri,src_queue,src_exchange,dest_protocol,remaining,backlog",
		`[{"name":"s","vhost":"/","type":"dynamic","state":"running","blocked_status":"running","src_uri":"amqp://","src_queue":"in",
		"dest_protocol":"amqp091","remaining":9,"backlog":2}]`)
	r.want(204, "PATCH queues/%2F/out", `{"arguments":{"x-max-length":null}}`)
	r.awaitSamples("/metrics", samples{"stowmq_link_held_up" + labelsOfS: 0, "stowmq_link_messages_forwarded_total" + labelsOfS: 4})
	r.wantJSON("links?columns=kind,source,remaining,held_up_by", `[{"kind":"shovel","source":{"uri":"amqp://","queue":"in"},"remaining":5}]`)

	r.asOperator().want(204, "PATCH stowmq/settings", `{"disk_free_limit":{"absolute":100000000000000000}}`)
	r.want(204, "DELETE shovels/vhost/%2F/s/restart", "") // an idle link does not look for alarms
	r.awaitBody("shovels?columns=state,blocked_status", `"blocked_status":"blocked","state":"blocked"`)
	r.awaitBody("links", `"held_up_by":"the destination blocks publishers: `)
}

func TestWhoMayWatchAndManageLinks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	user, maker, monitor := r.addUser("user", "management"), r.addUser("maker", "policymaker"), r.addUser("monitor", "monitoring")
	r.want(201, "PUT vhosts/secret", "")
	r.want(201, "PUT parameters/shovel/secret/hidden", `{"value":`+shovel()+`}`)
	r.importStopped("shovel", "s", shovel())

	for _, request := range []string{"GET shovels", "GET shovels/vhost/%2F/s", "DELETE shovels/vhost/%2F/s", "DELETE shovels/vhost/%2F/s/restart", "GET federation-links"} {
		user.want(401, request, "")
		maker.want(401, request, "")
	}
	user.want(401, "GET links", "")
	r.Equal([]string{"s"}, maker.names("links"))
	r.Equal([]string{"s"}, monitor.names("shovels"))
	r.Equal([]string{"s", "hidden"}, r.names("shovels"))
	monitor.wantJSON("shovels/secret", `[]`)
	monitor.want(404, "GET shovels/vhost/secret/hidden", "")
	monitor.want(401, "DELETE shovels/vhost/secret/hidden", "")
	monitor.want(401, "DELETE shovels/vhost/secret/hidden/restart", "")

	r.Contains(monitor.want(401, "DELETE shovels/vhost/%2F/s/restart", "").body, "only a policymaker")
	r.awaitBody("shovels/%2F", `"state":"stopped","reason":"it was stored`)
	r.awaitSamples("/metrics", samples{"stowmq_link_stopped" + labelsOfS: 1, "stowmq_link_down" + labelsOfS: 0})
	r.want(204, "DELETE shovels/vhost/%2F/s/restart", "")
	r.awaitBody("shovels/%2F", `"remaining":"unlimited"`)
	monitor.want(204, "DELETE shovels/vhost/%2F/s/restart", "")
	monitor.want(204, "DELETE shovels/vhost/%2F/s", "")
	monitor.want(204, "DELETE shovels/vhost/%2F/s", "")
	monitor.want(404, "DELETE shovels/vhost/%2F/s/restart", "")
	r.Equal([]string{"hidden"}, r.names("parameters"))

	r.importStopped("shovel", "newer", `{"src-uri":"amqp://","src-queue":"in","dest-uri":"amqp://","dest-protocol":"amqp10","dest-address":"/queues/out"}`)
	r.Contains(r.want(400, "DELETE shovels/vhost/%2F/newer/restart", "").body, "needs a host")
}

func TestProtectedShovelGoesOnlyWithItsParameter(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.setShovel("s", shovel(`"internal":true`))
	r.Contains(r.want(405, "DELETE shovels/vhost/%2F/s", "").body, "Protected")
	r.wantJSON("links?columns=protected", `[{"protected":true}]`)
	r.want(204, "DELETE parameters/shovel/%2F/s", "")
	r.wantJSON("links", `[]`)
}

func TestOneNodeReportsEachLink(t *testing.T) {
	t.Parallel()
	_, rigs := startCluster(t)
	c := rigs[2].dial()
	c.Send("", c.DurableQueue("in", nil), "1", "2")
	rigs[0].setShovel("s", shovel())
	rigs[0].importStopped("shovel", "copied", shovel())
	awaitSums(rigs, "/metrics", samples{
		"rabbitmq_shovel_dynamic status=running": 1, "rabbitmq_shovel_dynamic status=stopped": 1, "stowmq_link_messages_forwarded_total" + labelsOfS: 2,
	})
	rigs[1].wantJSON("shovels?columns=name,node,state", `[{"name":"copied","node":"","state":"stopped"},{"name":"s","node":"n2","state":"running"}]`)
	rigs[1].want(204, "DELETE shovels/vhost/%2F/s/restart", "")
	rigs[0].awaitBody("shovels?columns=forwarded", `"forwarded":0`)
}
