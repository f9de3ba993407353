package mgmt_test

import (
	"bytes"
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"hash"
	"io/fs"
	"log/slog"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestTagsScopeRoutes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.want(201, "PUT vhosts/other", "")
	r.want(201, "PUT queues/other/hidden", "")
	tags := []string{"none", "management", "policymaker", "monitoring", "administrator"}
	for _, tag := range tags {
		r.addUser(tag, tag)
	}
	const (
		anyone = "management policymaker monitoring administrator"
		admin  = "administrator"
	)
	const body = `{"pattern":"z","definition":{"max-length":1},"value":{"max-queues":9}}`
	for request, allowed := range map[string]string{
		"GET overview": anyone, "GET queues/%2F": anyone, "GET policies": anyone, "GET health/checks/alarms": anyone,
		"GET nodes": "monitoring " + admin, "GET /metrics": "monitoring " + admin, "GET vhost-limits/other": "monitoring " + admin,
		"PUT policies/%2F/p": "policymaker " + admin, "PUT parameters/c/%2F/p": "policymaker " + admin, "GET global-parameters": "policymaker " + admin,
		"PUT policies/other/p": admin, "PUT operator-policies/%2F/p": admin, "PUT parameters/vhost-limits/%2F/limits": admin,
		"GET queues/other/hidden": admin, "GET consumers/other": "monitoring " + admin, "GET users": admin, "GET permissions": admin,
		"GET definitions/%2F": admin, "PUT vhosts/new": admin, "DELETE connections/username/guest": admin,
		"PUT queues/other/q": "", "DELETE queues/other/hidden": "",
	} {
		for _, tag := range tags {
			a := r.as(tag).do(request, body)
			if strings.Contains(allowed, tag) {
				r.Less(a.status, 300, "%s as %s: %s", request, tag, a.body)
			} else {
				r.Equal(401, a.status, "%s as %s", request, tag)
			}
		}
	}
	r.as("policymaker").want(401, "DELETE parameters/operator_policy/%2F/p", "")
	r.True(r.as("none").canConnect(""), "AMQP needs no tag")
}

func TestListsShowOnlyWhatIsTheCallers(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.want(201, "PUT vhosts/secret", "")
	other := amqptest.Dial(t, r.url("secret"))
	other.Send("", other.DurableQueue("q", nil), "m")
	other.Subscribe("q", "tag", nil)
	for _, path := range []string{"policies/secret/p", "operator-policies/secret/p", "parameters/c/secret/p", "vhost-limits/secret/max-queues"} {
		r.Less(r.do("PUT "+path, `{"pattern":"z","definition":{"max-length":1},"value":9}`).status, 300)
	}
	user, monitor := r.addUser("user", "policymaker"), r.addUser("monitor", "monitoring")
	own := user.dial()
	for path, observable := range map[string]bool{
		"vhosts": true, "connections": true, "channels": true, "vhost-limits": true, "consumers": true, "queues": false, "exchanges": false,
		"bindings": false, "policies": false, "operator-policies": false, "parameters": false,
	} {
		r.Contains(r.want(200, "GET "+path, "").body, "secret", path)
		r.NotContains(user.want(200, "GET "+path, "").body, "secret", path)
		r.Equal(observable, strings.Contains(monitor.do("GET "+path, "").body, "secret"), path)
	}
	const totals = "overview?columns=object_totals.connections,object_totals.queues,message_stats.publish"
	user.wantJSON(totals, `{"object_totals":{"connections":1,"queues":0},"message_stats":{"publish":0}}`)
	monitor.wantJSON(totals, `{"object_totals":{"connections":2,"queues":1},"message_stats":{"publish":1}}`)

	theirs := "connections/" + url.PathEscape(r.names("vhosts/secret/connections")[0])
	user.want(401, "GET "+theirs, "")
	monitor.want(200, "GET "+theirs, "")
	monitor.want(401, "DELETE "+theirs, "")
	user.want(204, "DELETE connections/"+url.PathEscape(user.names("connections")[0]), "", "X-Reason", "moving house")
	r.Equal("CONNECTION_FORCED - moving house", own.CloseReason().Reason)
	r.False(other.Conn.IsClosed())
}

func TestBrowsers(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Equal(`Basic realm="RabbitMQ Management"`, r.as("").want(401, "GET overview", "").header.Get("WWW-Authenticate"))
	r.Empty(r.as("wrong").want(401, "GET overview", "", "X-Requested-With", "stowmq").header.Get("WWW-Authenticate"))
	r.want(403, "POST definitions", `{"vhosts":[{"name":"v"}]}`, "Sec-Fetch-Site", "cross-site")
	r.want(403, "PUT vhosts/v", "", "Origin", "https://elsewhere.example")
	r.want(403, "GET aliveness-test/%2F", "", "Sec-Fetch-Site", "cross-site")
	r.want(201, "PUT vhosts/v", "", "Origin", r.broker.HTTPURL)
}

func TestPermissionsHoldAlikeOnBothProtocols(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	user := r.addUser("user", "management")
	r.want(204, "PUT permissions/%2F/user", `{"configure":"^(?!no\\.)","write":"^(?!no\\.)","read":"^(?!no\\.)"}`)
	r.want(201, "PUT topic-permissions/%2F/user", `{"exchange":"amq.topic","write":"^{username}$","read":"^{username}$"}`)
	for _, name := range []string{"no.", "user"} {
		r.want(201, "PUT queues/%2F/"+name, "")
		r.want(201, "PUT exchanges/%2F/"+name, "")
	}
	publish := func(c *amqptest.Client, exchange, key string) error {
		c.Post(exchange, key, "m")
		return c.Qos(1, 0, false)
	}
	// Each is tried with a name that is refused and one that is allowed, in place of the star.
	for _, op := range []struct {
		request, body string
		overAMQP      func(c *amqptest.Client, name string) error
	}{
		{"PUT exchanges/%2F/*x", "", func(c *amqptest.Client, n string) error {
			return c.ExchangeDeclare(n+"x", "direct", false, false, false, false, nil)
		}},
		{"PUT queues/%2F/*q", "", func(c *amqptest.Client, n string) error {
			_, err := c.QueueDeclare(n+"q", false, false, false, false, nil)
			return err
		}},
		{"POST bindings/%2F/e/*/q/user", "", func(c *amqptest.Client, n string) error { return c.QueueBind("user", "", n, false, nil) }},
		{"POST bindings/%2F/e/user/q/*", "", func(c *amqptest.Client, n string) error { return c.QueueBind(n, "", "user", false, nil) }},
		{"POST bindings/%2F/e/amq.topic/q/user", `{"routing_key":"*"}`, func(c *amqptest.Client, n string) error {
			return c.QueueBind("user", n, "amq.topic", false, nil)
		}},
		{"POST exchanges/%2F/*/publish", message("", ""), func(c *amqptest.Client, n string) error { return publish(c, n, "") }},
		{"POST exchanges/%2F/amq.topic/publish", message("*", ""), func(c *amqptest.Client, n string) error { return publish(c, "amq.topic", n) }},
		{"POST queues/%2F/*/get", take("1", "ack_requeue_true"), func(c *amqptest.Client, n string) error {
			_, _, err := c.Get(n, true)
			return err
		}},
		{"DELETE queues/%2F/*/contents", "", func(c *amqptest.Client, n string) error {
			_, err := c.QueuePurge(n, false)
			return err
		}},
		{"DELETE queues/%2F/*", "", func(c *amqptest.Client, n string) error {
			_, err := c.QueueDelete(n, false, false, false)
			return err
		}},
	} {
		overHTTP := func(name string) answer {
			return user.do(strings.ReplaceAll(op.request, "*", name), strings.ReplaceAll(op.body, "*", name))
		}
		c, refusal := user.dial(), overHTTP("no.")
		r.Equal(401, refusal.status, op.request)
		r.Error(op.overAMQP(c, "no."), op.request)
		r.Equal("ACCESS_REFUSED - "+decode[struct{ Reason string }](r, refusal).Reason, c.CloseReason().Reason)
		r.Less(overHTTP("user").status, 300, op.request)
		r.NoError(op.overAMQP(c.Sibling(), "user"), op.request)
	}
}

func TestRevokingClosesConnections(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, revoke := range []string{"DELETE permissions/v/user", "DELETE vhosts/v", "DELETE users/user"} {
		r.want(204, "POST definitions", `{"vhosts":[{"name":"v"}],"users":[{"name":"user","password":"user","tags":"management"}],
			"permissions":[{"vhost":"v","user":"user","configure":"","write":"","read":""}]}`)
		user := r.as("user")
		c := amqptest.Dial(t, user.url("v"))
		user.want(200, "GET queues/v", "")
		r.want(204, revoke, "")
		r.Equal(amqp.ConnectionForced, c.CloseReason().Code, revoke)
		r.False(user.canConnect("v"), revoke)
		r.Contains([]int{401, 404}, user.do("GET queues/v", "").status, revoke)
	}

	c := r.addUser("writer", "").dial()
	c.Send("amq.direct", "k", "allowed")
	r.want(204, "PUT permissions/%2F/writer", `{"configure":"","write":"","read":""}`)
	c.Post("amq.direct", "k", "no longer")
	r.Equal(amqp.AccessRefused, c.CloseReason().Code)
}

func TestLimits(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	user := r.addUser("user", "")
	r.want(204, "PUT user-limits/user/max-connections", `{"value":1}`)
	r.want(204, "PUT user-limits/user/max-channels", `{"value":1}`)
	r.want(204, "PUT vhost-limits/%2F/max-connections", `{"value":2}`)
	r.want(204, "PUT vhost-limits/%2F/max-queues", `{"value":"1"}`)
	r.restart()

	limited := user.dial()
	r.False(user.canConnect(""), "the user's limit")
	c := r.dial()
	r.False(r.canConnect(""), "the vhost's limit")
	_, err := limited.Conn.Channel()
	r.ErrorContains(err, "user limit of (1)")

	c.DurableQueue("first", nil)
	r.Contains(r.want(400, "PUT queues/%2F/second", "").body, "queue limit")
	_, err = c.QueueDeclare("second", true, false, false, false, nil)
	r.ErrorContains(err, "queue limit")
	r.want(204, "DELETE vhost-limits/%2F/max-queues", "")
	r.want(201, "PUT queues/%2F/second", "")
}

func TestPasswords(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	r := newRig(t, func(s *server.Server) {
		s.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})
	secrets := []string{"hunter2"}
	for name, newHash := range map[string]func() hash.Hash{"sha256": sha256.New, "sha512": sha512.New, "md5": md5.New} {
		h := newHash()
		h.Write([]byte("salt" + name))
		hashed := base64.StdEncoding.EncodeToString(h.Sum([]byte("salt")))
		secrets = append(secrets, hashed)
		user := r.addUser(name, "management")
		r.want(204, "PUT users/"+name, `{"password":"hunter2"}`)
		user.want(401, "GET whoami", "")
		r.False(user.canConnect(""))
		r.want(204, "POST definitions", fmt.Sprintf(`{"users":[{"name":%q,"password_hash":%q,"hashing_algorithm":"rabbit_password_hashing_%s","tags":["monitoring"]}]}`, name, hashed, name))
		user.wantJSON("whoami?columns=name,tags", `{"name":"`+name+`","tags":["monitoring"]}`)
		r.True(user.canConnect(""))
	}
	r.want(204, "PUT users/md5", `{"password_hash":""}`)
	for _, password := range []string{"", "md5", "hunter2"} {
		r.want(401, "GET whoami", "", "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("md5:"+password)))
		_, err := amqp.Dial("amqp://md5:" + password + "@" + r.broker.Addr)
		r.Error(err)
	}
	r.NoError(r.broker.Stop())
	r.Contains(log.String(), "Login refused")
	for _, secret := range secrets {
		r.NotContains(log.String(), secret)
	}
}

func TestDataIsPrivate(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(s *server.Server) { s.Config.DataDir += "/new" })
	r.FileExists(r.broker.Config.DataDir + "/ctl.sock")
	r.NoError(filepath.Walk(r.broker.Config.DataDir, func(path string, info fs.FileInfo, _ error) error {
		if info != nil { // the store may have removed it meanwhile
			r.Zero(info.Mode().Perm()&0o077, path)
		}
		return nil
	}))
}

func TestDefaultQueueType(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.want(201, "PUT vhosts/v", `{"default_queue_type":"quorum"}`)
	r.want(201, "PUT queues/v/http", `{"durable":true}`)
	amqptest.Dial(t, r.url("v")).DurableQueue("amqp", nil)
	r.wantJSON("queues/v?columns=type", `[{"type":"quorum"},{"type":"quorum"}]`)
}

func TestPoliciesApplyToLiveObjects(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.Send("", c.DurableQueue("q", nil), "1", "2", "3", "4", "5")
	const state = "queues/%2F/q?columns=messages,policy,operator_policy,effective_policy_definition"
	r.want(201, "PUT policies/%2F/high", `{"pattern":"^(?!amq\\.)","priority":2,"apply-to":"queues","definition":{"max-length":4}}`)
	r.want(201, "PUT policies/%2F/low", `{"pattern":"q","priority":"1","definition":{"max-length":1,"expires":99999}}`)
	r.wantJSON(state, `{"messages":4,"policy":"high","operator_policy":null,"effective_policy_definition":{"max-length":4}}`)
	r.want(201, "PUT operator-policies/%2F/cap", `{"pattern":"","apply-to":"queues","definition":{"max-length":2}}`)
	r.want(204, "DELETE policies/%2F/low", "")
	r.restart()
	r.wantJSON(state, `{"messages":2,"policy":"high","operator_policy":"cap","effective_policy_definition":{"max-length":2}}`)
	c = r.dial()
	c.Expect("q", "4", "5")

	c.DurableExchange("x", "direct", nil)
	c.Bind("q", "", "amq.fanout")
	r.want(201, "PUT policies/%2F/ae", `{"pattern":"^x$","apply-to":"exchanges","definition":{"alternate-exchange":"amq.fanout"}}`)
	c.Send("x", "unbound", "caught")
	c.Expect("q", "caught")
	r.wantJSON("exchanges/%2F/x?columns=policy", `{"policy":"ae"}`)

	r.want(201, "PUT policies/%2F/old", `{"pattern":"^z","definition":{"ha-mode":"exactly","ha-params":2,"farewell":"all","expires":9}}`)
	r.wantJSON("policies/%2F/old?columns=not_in_effect", `{"not_in_effect":["farewell","ha-mode","ha-params"]}`)
}

func TestPutClearsWhatItSet(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	user := r.as("u")
	r.want(201, "PUT users/u", `{"password":"u","administrator":true,"limits":{"max-channels":5},"permissions":{"/":{"configure":"a","write":"b","read":"c"}}}`)
	user.wantJSON("users/u?columns=tags,limits", `{"tags":["administrator"],"limits":{"max-channels":5}}`)
	r.want(204, "PUT users/u", `{"password":"u"}`)
	user.wantJSON("whoami?columns=tags", `{"tags":["administrator"]}`)
	r.want(400, "PUT users/new", `{}`)
	r.want(400, "PUT users/u", `{"tags":"","limits":{"unheard-of":1}}`)
	r.want(204, "PUT users/u", `{"tags":""}`)
	r.True(user.canConnect(""), "a change of tags leaves the password")
	r.want(204, "PUT users/u", `{"password":""}`)
	r.wantJSON("users/u?columns=tags,password_hash", `{"tags":[],"password_hash":""}`)
	r.False(user.canConnect(""))

	for _, c := range []struct{ path, first, second, read, want string }{
		{"permissions/%2F/u", `{"configure":"a","write":"b","read":"c"}`, `{"configure":"","write":"","read":""}`,
			"?columns=configure,write,read", `{"configure":"","write":"","read":""}`},
		{"parameters/vhost-limits/%2F/limits", `{"value":{"max-queues":1,"max-connections":2}}`, `{"value":{"max-queues":3}}`,
			"?columns=value", `{"value":{"max-queues":3}}`},
		{"global-parameters/g", `{"value":{"a":1}}`, `{"value":{}}`, "?columns=value", `{"value":{}}`},
		{"policies/%2F/p", `{"pattern":"a","priority":3,"apply-to":"queues","definition":{"expires":9,"max-length":1}}`, `{"pattern":"","definition":{"max-length":2}}`,
			"?columns=pattern,priority,apply-to,definition", `{"pattern":"","priority":0,"apply-to":"all","definition":{"max-length":2}}`},
	} {
		r.Less(r.do("PUT "+c.path, c.first).status, 300)
		r.want(204, "PUT "+c.path, c.second)
		r.wantJSON(c.path+c.read, c.want)
	}
	r.want(204, "PUT parameters/vhost-limits/%2F/limits", `{"value":{}}`)
	r.wantJSON("vhost-limits", `[]`)
}
