package faults

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func TestAMQP10LogsInByCertificateAndCarriesLargeMessages(t *testing.T) {
	t.Parallel()
	a := newAuthority(t)
	r := start(t, on(memfs.New(1)), a.serve, func(s *server.Server) {
		s.Config.TLS.VerifyPeer = true
		s.Config.AuthMechanisms, s.Config.CertLoginFrom = []string{"EXTERNAL"}, config.LoginFromCommonName
	})
	dial := func(name string) (*amqp10.Conn, error) {
		cert := a.sign(&x509.Certificate{Subject: pkix.Name{CommonName: name}})
		return amqp10.Dial(t.Context(), "amqps://"+r.Config.AMQPSAddrs[0], &amqp10.ConnOptions{TLSConfig: a.client(&cert), SASLType: amqp10.SASLTypeExternal("")})
	}
	_, err := dial("stranger")
	require.Error(t, err)

	conn, err := dial("guest")
	require.NoError(t, err)
	defer conn.Close()
	session, err := conn.NewSession(t.Context(), nil)
	require.NoError(t, err)
	sender, err := session.NewSender(t.Context(), "orders", nil)
	require.NoError(t, err)
	body := amqptest.Noise(1, 5*miB) // whose buffer grows off the event loop
	require.NoError(t, sender.Send(t.Context(), amqp10.NewMessage(body), nil))
	receiver, err := session.NewReceiver(t.Context(), "/queues/orders", nil)
	require.NoError(t, err)
	m, err := receiver.Receive(t.Context(), nil)
	require.NoError(t, err)
	require.Equal(t, body, m.GetData())
}
