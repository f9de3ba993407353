package linking

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"sync"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp/amqpclient"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/clientsock"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/tlsclient"
)

// defaultLogin is the user and the password of a URI that has none, as in RabbitMQ.
const defaultLogin = "guest"

// remoteEnd is a vhostEnd over AMQP 0-9-1.
type remoteEnd struct {
	uri    links.URI
	conn   *amqpclient.Conn
	source *remoteSource // nil unless it is one
	close  func() error

	mu sync.Mutex
	// control is for Do. A refusal closes it, which must not touch the channel of the messages.
	control *amqpclient.Channel
}

// socketTo says how the link reaches another broker.
func (l *runningLink) socketTo(uri links.URI) (cfg clientsock.Config, err error) {
	// A URI with no user may log in as the default one by any mechanism.
	user := cmp.Or(uri.User, defaultLogin)
	cfg = clientsock.Config{Addr: uri.Addr, Timeout: uri.Timeout, AvoidsLoopback: l.Broker().KeepsOffLoopback(l.definition.permit.Setter, user)}
	if uri.TLS != nil {
		cfg.TLS, err = clientTLS(uri.TLS)
	}
	return cfg, err
}

func (l *runningLink) connectRemote(ctx context.Context, uri links.URI, name string) (vhostEnd, error) {
	socket, err := l.socketTo(uri)
	if err != nil {
		return nil, err
	}
	cfg := amqpclient.Config{
		Socket: socket, VHost: uri.VHost, User: cmp.Or(uri.User, defaultLogin), Password: uri.Password, Mechanisms: uri.Mechanisms, Name: name,
		Heartbeat: uri.Heartbeat, FrameMax: uri.FrameMax, MaxBody: l.manager.MaxMessageSize,
	}
	if !uri.HasPassword {
		cfg.Password = defaultLogin
	}
	conn, err := amqpclient.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	e := &remoteEnd{uri: uri, conn: conn}
	e.close = sync.OnceValue(func() error {
		if e.source != nil {
			e.source.finish()
		}
		ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
		defer cancel()
		return conn.Close(ctx)
	})
	return e, nil
}

func (e *remoteEnd) URI() links.URI      { return e.uri }
func (e *remoteEnd) ClusterName() string { return e.property("cluster_name") }
func (e *remoteEnd) Close() error        { return e.close() }

func (e *remoteEnd) property(name string) string { return e.conn.ServerProperties.Text(name) }

func (e *remoteEnd) Do(ctx context.Context, m amqp.Method) (status amqp.QueueDeclareOk, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.control == nil || e.control.Err() != nil {
		e.control, err = e.conn.Open(ctx, nil)
		if err != nil {
			return status, err
		}
	}
	return queueStatusIn(e.control.Call(ctx, m))
}

func (e *remoteEnd) newSource(r *relayRoute) source {
	e.source = newRemoteSource(e, r)
	return e.source
}

func (e *remoteEnd) newDestination() mover.Destination { return &remoteDestination{conn: e.conn} }

func errTooLarge(size uint64) error {
	return fmt.Errorf("a message of %d bytes is larger than this node's max_message_size", size)
}

func errUnexpected(what string) error { return fmt.Errorf("the server has sent %s unasked", what) }

// clientTLS reads the files at each connect, so a renewed certificate needs no restart.
func clientTLS(t *links.TLS) (*tls.Config, error) {
	return tlsclient.Options{
		CAFile: t.CAFile, CertFile: t.CertFile, KeyFile: t.KeyFile, KeyPassword: t.KeyPassword,
		ServerName: t.ServerName, AnyName: t.ServerName == "", SkipsVerification: t.SkipsVerification,
	}.Config()
}
