//go:build helm

package kubernetes_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// addCertificate makes a Secret as cert-manager would, for 127.0.0.1, and returns a client's settings.
func (k *kubelet) addCertificate(secret string) *tls.Config {
	server := httptest.NewTLSServer(nil)
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	k.NoError(err)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	k.secrets[secret] = map[string]string{
		"tls.crt": certificate, "ca.crt": certificate, "tls.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return &tls.Config{RootCAs: roots}
}

func (k *kubelet) backups() (names []string) {
	entries, err := os.ReadDir(k.claim(name + "-backup"))
	k.NoError(err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestBackupsKeepTheLatestAndCanBeRestored(t *testing.T) {
	t.Parallel()
	k := install(t, "{replicas: 1, backup: {enabled: true, keep: 2}}")
	client, dir := k.dial(k.pods[0]), k.claim(name+"-backup")
	client.Send("", client.DurableQueue("orders", nil), "1", "2")
	old := []string{"notes.txt", name + "-20200101T030000Z.zst", name + "-20200102T030000Z.zst"}
	for _, file := range old {
		k.NoError(os.WriteFile(filepath.Join(dir, file), nil, 0o600))
	}

	login := k.secrets[name+"-auth"]
	password := login["password"]
	login["password"] = "wrong"
	out, err := k.runJob(name+"-backup", k.pods[0])
	k.Error(err, out)
	k.Equal(old, k.backups(), "a failure removes nothing")

	login["password"] = password
	k.NoError(os.WriteFile(filepath.Join(dir, old[2]+".123.tmp"), nil, 0o600)) // of a job that was killed
	out, err = k.runJob(name+"-backup", k.pods[0])
	k.NoError(err, out)
	kept := k.backups()
	k.Len(kept, 3)
	k.Equal([]string{old[0], old[2]}, kept[:2])

	restored := filepath.Join(t.TempDir(), "data")
	out, status := proc.Run(t, "restore", "--data-dir", restored, filepath.Join(dir, kept[2]))
	k.Zero(status, out)
	amqptest.Dial(t, "amqp://admin:"+password+"@"+proc.Start(t, proc.Options{DataDir: restored}).Addr).Expect("orders", "1", "2")
}

func TestAClusterWithDefinitionsAndOnlyTLS(t *testing.T) {
	t.Parallel()
	k := newKubelet(t)
	trust := k.addCertificate("certificate")
	k.apply(`
tls: {existingSecret: certificate, only: true}
auth: {username: ops, password: "p@ss w#rd"}
backup: {enabled: true}
definitions:
  json: |
    {"vhosts": [{"name": "/"}],
     "users": [{"name": "ops", "password": "p@ss w#rd", "tags": ["administrator"]}],
     "permissions": [{"user": "ops", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}],
     "queues": [{"name": "orders", "vhost": "/", "durable": true, "auto_delete": false, "arguments": {"x-queue-type": "quorum"}}]}
`)
	k.create(k.pods...)
	k.awaitReady(k.pods...)
	k.awaitCopies()
	k.Empty(k.serviceAddr(k.pods[0], 5672))

	conn, err := amqp.DialTLS("amqps://ops:p%40ss%20w%23rd@"+k.serviceAddr(k.pods[0], 5671), trust)
	k.NoError(err)
	defer conn.Close()
	ch, err := conn.Channel()
	k.NoError(err)
	k.NoError(ch.Confirm(false))
	confirm, err := ch.PublishWithDeferredConfirm("", "orders", false, false, amqptest.Persistent("1"))
	k.NoError(err)
	k.True(confirm.Wait())

	out, err := k.runJob(name+"-backup", k.pods[2])
	k.NoError(err, out)
	k.Contains(out, "Backed up 1 message(s) and 1 queue(s)")
}
