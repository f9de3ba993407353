package logins

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

type claims = map[string]any

const everything = "mq.configure:*/* mq.write:*/*/* mq.read:*/*/*"

// issuer signs tokens with a key that conf has the broker trust, beside its own users.
type issuer struct {
	t         *testing.T
	key       *ecdsa.PrivateKey
	publicPEM []byte
	conf      string
}

func newIssuer(t *testing.T) *issuer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	require.NoError(t, err)
	i := &issuer{t: t, key: key, publicPEM: pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})}
	i.conf = `
		auth_backends.1 = oauth2
		auth_backends.2 = internal
		auth_oauth2.resource_server_id = mq
		auth_oauth2.default_key = k1
		auth_oauth2.signing_keys.k1 = ` + writeFile(t, "key.pem", "\ufeff"+strings.ReplaceAll(string(i.publicPEM), "\n", "\r\n")) + "\n"
	return i
}

// token is ann's for an hour, unless more says otherwise.
func (i *issuer) token(scope string, more claims) login {
	return i.signed(jose.SigningKey{Algorithm: jose.ES256, Key: i.key}, scope, more)
}

func (i *issuer) signed(key jose.SigningKey, scope string, more claims) login {
	all := claims{"sub": "ann", "aud": "mq", "exp": time.Now().Add(time.Hour).Unix(), "scope": scope}
	maps.Copy(all, more)
	own, isBare := key.Key.(*ecdsa.PrivateKey)
	signer, err := jose.NewSigner(key, &jose.SignerOptions{EmbedJWK: isBare && own != i.key})
	require.NoError(i.t, err)
	token, err := jwt.Signed(signer).Claims(all).Serialize()
	require.NoError(i.t, err)
	return login{password: token}
}

func TestWhichTokensLogIn(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	r := start(t, i.conf)
	now := time.Now().Unix()
	for name, more := range map[string]claims{
		"plain": nil, "audiences": {"aud": []string{"other", "mq"}}, "no expiry": {"exp": nil},
		"a clock that is a little ahead": {"nbf": now + 20}, "a fraction": {"exp": float64(now) + 1000.5},
	} {
		r.NoError(r.enter(i.token(everything, more), "/"), name)
	}
	r.NoError(r.enter(login{"guest", i.token(everything, nil).password}, "/"), "the name does not count")
	r.NoError(r.enter(guest, "/"), "the next back end has its turn")

	parts := strings.Split(i.token(everything, nil).password, ".")
	other := strings.Split(i.token(everything, claims{"sub": "bob"}).password, ".")
	for name, token := range map[string]login{
		"expired":                    i.token(everything, claims{"exp": now - 1}),
		"expired at the epoch":       i.token(everything, claims{"exp": 0}),
		"expiry as text":             i.token(everything, claims{"exp": "1"}),
		"not valid yet":              i.token(everything, claims{"nbf": now + 3600}),
		"another audience":           i.token(everything, claims{"aud": "mqx"}),
		"no audience":                i.token(everything, claims{"aud": nil}),
		"a name with a line break":   i.token(everything, claims{"sub": "a\nb"}),
		"unknown key":                i.signed(jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: i.key, KeyID: "k2"}}, everything, nil),
		"a key that it brings along": i.signed(jose.SigningKey{Algorithm: jose.ES256, Key: newIssuer(t).key}, everything, nil),
		"the public key as a secret": i.signed(jose.SigningKey{Algorithm: jose.HS256, Key: i.publicPEM}, everything, nil),
		"no algorithm":               {password: base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + "."},
		"other claims":               {password: parts[0] + "." + other[1] + "." + parts[2]},
	} {
		r.ErrorIs(r.enter(token, "/"), errLogin, name)
		r.NotContains(r.log.String(), strings.Split(token.password, ".")[1])
	}
	r.ErrorIs(r.enter(i.token("mq.read:other/* other.read:*/* mq.tag:administrator", nil), "/"), errVHost)
}

func TestScopesAreThePermissions(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	r := start(t, i.conf+"auth_oauth2.additional_scopes_key = realm.roles\nauth_oauth2.scope_aliases.sender = mq.write:%2F/amq.*/eu.*")
	r.addNamesake()
	c := r.dial(i.token("mq.configure:*/{sub}-* mq.read:*/ann-* mq.write:*/dead", claims{"realm": claims{"roles": []string{"sender"}}}))

	c.DurableQueue("ann-1", amqp.Table{"x-dead-letter-exchange": "dead"})
	r.Equal("ACCESS_REFUSED - configure access to queue 'bob-1' in vhost '/' refused for user 'ann'", r.refused(c, declaring("bob-1", nil)))
	r.Contains(r.refused(c, declaring("ann-2", amqp.Table{"x-dead-letter-exchange": "other"})), "write access to exchange 'other'")
	r.Contains(r.refused(c, declaring("", nil)), "queue 'amq.gen-")
	r.False(c.HasQueue("ann-2"))

	c.Send("", "ann-1", "a key counts on topic exchanges only")
	c.Send("amq.topic", "eu.paid", "1", "2")
	r.Contains(r.refused(c, publishing("amq.topic", "us.paid")), "write access to topic 'us.paid'")
	r.Contains(r.refused(c, func(c *amqptest.Client) {
		_ = c.Publish("amq.topic", "eu.paid", false, false, amqp.Publishing{Headers: amqp.Table{"BCC": []any{"us.paid"}}})
	}), "topic 'us.paid'")

	r.want(http.StatusNoContent, guest, "DELETE users/ann", "")
	c.Expect("ann-1", "a key counts on topic exchanges only")
}

func TestKeysAreCheckedOnceAnExchangeHasBecomeATopic(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	r := start(t, i.conf)
	admin, c := r.dial(guest), r.dial(i.token("mq.write:*/x/eu.*", nil))
	admin.DurableExchange("x", "direct", nil)
	r.refused(c, func(c *amqptest.Client) {
		c.Send("x", "us.paid", "1", "2")
		r.NoError(admin.ExchangeDelete("x", false, false))
		admin.DurableExchange("x", "topic", nil)
		publishing("x", "us.paid")(c)
	})
}

func TestExpiryEndsAccessUntilTheSecretIsUpdated(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	r := start(t, i.conf)
	admin := r.dial(guest)
	admin.DurableQueue("q", nil)
	admin.DurableQueue("renewed", nil)
	c, prudent := r.dial(i.token(everything, nil)), r.dial(i.token(everything, nil))
	cancels := c.NotifyCancel(make(chan string, 1))
	c.Subscribe("q", "mine", nil)
	_, err := c.Consume("amq.rabbitmq.reply-to", "replies", true, false, false, false, nil)
	r.NoError(err)
	c.SendMessages("", admin.DurableQueue("requests", nil), amqp.Publishing{ReplyTo: "amq.rabbitmq.reply-to"})
	deliveries := prudent.Subscribe("renewed", "", nil)

	r.Contains(r.refused(c, func(publisher *amqptest.Client) {
		publisher.Send("", "nowhere", "allowed, and remembered")
		short := i.token(everything, claims{"exp": time.Now().Unix() + 3}).password
		r.NoError(prudent.Conn.UpdateSecret(short, "test"))
		r.NoError(prudent.Conn.UpdateSecret(i.token(everything, nil).password, "test"))
		r.NoError(c.Conn.UpdateSecret(short, "test"))
		r.Equal("mine", amqptest.Next(t, cancels))
		publishing("", "nowhere")(publisher)
	}), "Provided JWT token has expired at timestamp")
	admin.Post("", admin.Take("requests").ReplyTo, "too late")
	r.Equal("replies", amqptest.Next(t, cancels))
	admin.Send("", "q", "stays")
	r.Equal(1, admin.Depth("q"))
	r.refused(c, func(c *amqptest.Client) { _, _, _ = c.Get("q", true) })
	r.refused(c, func(c *amqptest.Client) { _, _ = c.QueueDeclarePassive("q", true, false, false, false, nil) })

	admin.Send("", "renewed", "arrives")
	prudent.Receive(deliveries, "arrives")
	r.NoError(c.Conn.UpdateSecret(i.token(everything, nil).password, "test"))
	c.Expect("q", "stays")
}

func TestUpdatedSecretBringsItsOwnRights(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	r := start(t, i.conf)
	r.addNamesake()
	c := r.dial(i.token(everything, nil))
	cancels := c.NotifyCancel(make(chan string, 1))
	c.Subscribe(c.DurableQueue("q", nil), "mine", nil)
	r.NoError(c.Conn.UpdateSecret(i.token("mq.read:*/other", nil).password, "test"))
	r.Equal("mine", amqptest.Next(t, cancels))
	r.refused(c, publishing("", "q"))

	for name, secret := range map[string]string{
		"another user": i.token(everything, claims{"sub": "bob"}).password, "another vhost": i.token("mq.read:other/*", nil).password,
		"the namesake's password": "internal",
	} {
		c := r.dial(i.token(everything, nil))
		r.Error(c.Conn.UpdateSecret(secret, "test"), name)
		r.Equal("NOT_ALLOWED - Secret update failed", c.CloseReason().Reason, name)
	}
	r.NoError(r.dial(guest).Conn.UpdateSecret("anything", "a password does not expire"))
}

func TestBearerOnTheAPI(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	r := start(t, i.conf)
	r.want(http.StatusCreated, guest, "PUT vhosts/shop", "")
	user := i.token("mq.tag:management mq.configure:shop/mine", nil)
	r.JSONEq(`{"name":"ann","tags":["management"],"is_internal_user":false}`, r.get(user, "whoami"))
	r.JSONEq(`[{"name":"shop"}]`, r.get(user, "vhosts?columns=name"))
	r.want(http.StatusCreated, user, "PUT queues/shop/mine", `{"durable":true}`)
	r.want(http.StatusUnauthorized, user, "PUT queues/shop/theirs", `{"durable":true}`)
	r.want(http.StatusUnauthorized, user, "GET queues/%2F", "")
	r.Contains(r.want(http.StatusUnauthorized, i.token(everything, nil), "GET whoami", ""), "Not management user")
	r.want(http.StatusUnauthorized, i.token("mq.tag:administrator", claims{"exp": 1}), "GET whoami", "")

	r.addNamesake()
	r.want(http.StatusCreated, i.token("mq.tag:administrator", nil), "PUT vhosts/new", "")
	r.JSONEq(`[]`, r.get(guest, "vhosts/new/permissions"), "the namesake gains nothing")

	r = start(t, i.conf+"management.disable_basic_auth = true")
	r.want(http.StatusUnauthorized, guest, "GET whoami", "")
	r.get(user, "whoami")

	r = start(t, i.conf+"http_dispatch.auth_backends.1 = internal")
	r.want(http.StatusUnauthorized, user, "GET whoami", "")
	r.get(guest, "whoami")
}

func TestTokenWithInternalPermissions(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	r := start(t, i.conf+"auth_backends.1.authz = internal")
	r.ErrorIs(r.enter(i.token(everything, nil), "/"), errLogin)
	r.addNamesake()
	c := r.dial(i.token("", nil))
	c.Send("", c.DurableQueue("q", nil), "1")
	r.want(http.StatusNoContent, guest, "DELETE users/ann", "")
	r.Contains(c.CloseReason().Reason, "user 'ann' is deleted")
}
