//go:build logins

package logins

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// slapdConf lets a DN with an empty password bind, as Active Directory does.
const slapdConf = `include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/inetorgperson.schema
modulepath /usr/lib/ldap
moduleload back_mdb
allow bind_anon_dn
TLSCertificateFile %s
TLSCertificateKeyFile %s
database mdb
suffix dc=shop
directory %s
dbnosync
access to attrs=userPassword by * auth
access to * by users read
`

func entries() (ldif string) {
	ldif = "dn: dc=shop\nobjectClass: domain\n\n"
	for _, unit := range []string{"ou=people", "ou=former,ou=people", "ou=groups"} {
		ldif += "dn: " + unit + ",dc=shop\nobjectClass: organizationalUnit\n\n"
	}
	for dn, mail := range map[string]string{
		"cn=ann": "ann@shop.test", "cn=bob": "bob@shop.test", `cn=Doe\, J. (ops)*`: "doe@shop.test", "cn=broker": "broker@shop.test",
		"cn=eve,ou=former": "shared@shop.test", "cn=b.b": "shared@shop.test",
	} {
		ldif += "dn: " + dn + ",ou=people,dc=shop\nobjectClass: inetOrgPerson\nsn: x\nuserPassword: hunter2\nou: sales\nou: all\nmail: " + mail + "\n\n"
	}
	for group, members := range map[string][]string{
		"admins": {"cn=ann,ou=people"}, "vhost-/": {"cn=ann,ou=people", "cn=bob,ou=people", `cn=Doe\, J. (ops)*,ou=people`, "cn=b.b,ou=people"},
		"vhost-shop": {"cn=ann,ou=people"}, "staff": {"cn=team,ou=groups"}, "team": {"cn=bob,ou=people", "cn=staff,ou=groups"},
	} {
		ldif += "dn: cn=" + group + ",ou=groups,dc=shop\nobjectClass: groupOfNames\n"
		for _, member := range members {
			ldif += "member: " + member + ",dc=shop\n"
		}
		ldif += "\n"
	}
	return ldif
}

// directory is a running OpenLDAP, whose certificate is for 127.0.0.1.
type directory struct {
	port, tlsPort int
	certFile      string
	cmd           *exec.Cmd
}

func startDirectory(t *testing.T) *directory {
	d := &directory{port: freePort(t), tlsPort: freePort(t)}
	var keyFile string
	d.certFile, keyFile = newCertificate(t)
	conf := writeFile(t, "slapd.conf", fmt.Sprintf(slapdConf, d.certFile, keyFile, t.TempDir()))
	output, err := exec.Command("slapadd", "-q", "-f", conf, "-l", writeFile(t, "entries.ldif", entries())).CombinedOutput()
	require.NoError(t, err, "%s", output)

	d.cmd = exec.Command("slapd", "-d", "0", "-f", conf, "-h", fmt.Sprintf("ldap://127.0.0.1:%d ldaps://127.0.0.1:%d", d.port, d.tlsPort))
	d.cmd.Stderr = t.Output()
	require.NoError(t, d.cmd.Start())
	t.Cleanup(d.stop)
	require.True(t, amqptest.Eventually(func() bool {
		conn, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", d.tlsPort))
		return err == nil && conn.Close() == nil
	}))
	return d
}

// freeze leaves a directory that takes connections and answers nothing.
func (d *directory) freeze() error { return d.cmd.Process.Signal(syscall.SIGSTOP) }

func (d *directory) stop() {
	_ = d.cmd.Process.Kill()
	_ = d.cmd.Wait()
}

func freePort(t *testing.T) int {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port
}

func newCertificate(t *testing.T) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = "directory"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	return writeFile(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))),
		writeFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
}
