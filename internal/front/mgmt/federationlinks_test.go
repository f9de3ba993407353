package mgmt_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stowmq/stowmq/internal/server"
)

func TestNoViewOfALinkHasItsPassword(t *testing.T) {
	t.Parallel()
	log := new(strings.Builder) // read only once the broker has stopped
	r := newRig(t, func(s *server.Server) {
		s.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})
	monitor, uri := r.addUser("monitor", "monitoring"), `"amqp://nobody:hunter2@`+r.broker.Addr+`"`
	value := `{"src-uri":[` + uri + `],"src-queue":"in","dest-uri":"amqp://"}`
	r.setShovel("refused", value)
	r.importStopped("shovel", "stopped", value)
	r.want(201, "PUT parameters/federation-upstream/%2F/u", `{"value":{"uri":`+uri+`}}`)
	r.want(201, "PUT queues/%2F/q", `{"durable":true}`)
	r.want(201, "PUT policies/%2F/p", `{"pattern":"^q$","definition":{"federation-upstream":"u"}}`)
	r.awaitBody("shovels", "ACCESS_REFUSED")
	r.awaitBody("federation-links", "ACCESS_REFUSED")

	for _, path := range []string{"links", "shovels", "federation-links", "/metrics", "parameters?hide_passwords=true"} {
		r.NotContains(r.want(200, "GET "+path, "").body, "hunter2", path)
	}
	monitor.wantJSON("shovels/vhost/%2F/refused?columns=value", `{"value":{"src-uri":["amqp://`+r.broker.Addr+`"],"src-queue":"in","dest-uri":"amqp://"}}`)
	r.wantJSON("shovels/vhost/%2F/refused?columns=value", `{"value":`+value+`}`)
	r.NoError(r.broker.Stop())
	r.Contains(log.String(), "Link has failed")
	r.NotContains(log.String(), "hunter2")
}

func TestStoppedFederationLinkIsShownAndStarted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.want(201, "PUT vhosts/up", "")
	r.want(201, "PUT queues/%2F/q", `{"durable":true}`)
	r.importStopped("federation-upstream", "u", `{"uri":"amqp:///up","queue":"far"}`)
	r.want(201, "PUT policies/%2F/p", `{"pattern":"^q$","definition":{"federation-upstream":"u"}}`)
	r.wantJSON("federation-links/state/down?columns=status,type,queue,upstream_queue,upstream,uri,node",
		`[{"status":"stopped","type":"queue","queue":"q","upstream_queue":"far","upstream":"u","uri":"amqp:///up","node":""}]`)
	id := decode[[]struct{ ID string }](r, r.want(200, "GET federation-links/%2F/state/down", ""))[0].ID
	r.want(404, "DELETE federation-links/vhost/up/"+id+"/n/restart", "")
	r.want(204, "DELETE federation-links/vhost/%2F/"+id+"//restart", "")
	r.awaitSamples("/metrics", samples{"rabbitmq_federation_links status=running": 1})
	r.wantJSON("federation-links/state/down", `[]`)
}
