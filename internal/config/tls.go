package config

import (
	"crypto/tls"
	"maps"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/tlsclient"
)

var tlsVersion = choice(map[string]uint16{
	"tlsv1":   tls.VersionTLS10,
	"tlsv1.1": tls.VersionTLS11,
	"tlsv1.2": tls.VersionTLS12,
	"tlsv1.3": tls.VersionTLS13,
})

// openSSLSuites are OpenSSL's names for the TLS 1.2 suites in tls.CipherSuites.
var openSSLSuites = map[string]uint16{
	"ECDHE-ECDSA-AES128-GCM-SHA256": tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
	"ECDHE-ECDSA-AES256-GCM-SHA384": tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
	"ECDHE-ECDSA-CHACHA20-POLY1305": tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
	"ECDHE-ECDSA-AES128-SHA":        tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA,
	"ECDHE-ECDSA-AES256-SHA":        tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA,
	"ECDHE-RSA-AES128-GCM-SHA256":   tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
	"ECDHE-RSA-AES256-GCM-SHA384":   tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
	"ECDHE-RSA-CHACHA20-POLY1305":   tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
	"ECDHE-RSA-AES128-SHA":          tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA,
	"ECDHE-RSA-AES256-SHA":          tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA,
}

// tls13Suites are offered all together or not at all: crypto/tls has no choice.
var tls13Suites = []uint16{tls.TLS_AES_128_GCM_SHA256, tls.TLS_AES_256_GCM_SHA384, tls.TLS_CHACHA20_POLY1305_SHA256}

func (t *TLS) hasKeyPair() bool { return t.CertFile != "" && t.KeyFile != "" }

// readTLS reads the options under prefix. Where one cannot be met exactly, the
// result allows less than was asked for, never more.
func (l *loader) readTLS(t *TLS, prefix string) {
	set(l, &t.CertFile, text, prefix+".certfile")
	set(l, &t.KeyFile, text, prefix+".keyfile")
	set(l, &t.KeyPassword, password, prefix+".password")
	set(l, &t.NoResumption, choice(map[string]bool{"true": false, "false": true}), prefix+".reuse_sessions")
	set(l, &t.CAFile, text, prefix+".cacertfile")
	l.readPeerVerification(t, prefix)
	l.readVersions(t, prefix)
	l.readCipherSuites(t, prefix)
}

func (l *loader) readPeerVerification(t *TLS, prefix string) {
	verify := set(l, &t.VerifyPeer, choice(map[string]bool{"verify_peer": true, "verify_none": false}), prefix+".verify")
	t.RequirePeerCert = t.VerifyPeer
	require := set(l, &t.RequirePeerCert, boolean, prefix+".fail_if_no_peer_cert")
	switch {
	case t.VerifyPeer && t.CAFile == "":
		l.fail(verify, "verify_peer needs "+prefix+".cacertfile")
	case t.RequirePeerCert && !t.VerifyPeer && verify.layer > require.layer:
		t.RequirePeerCert = false
	case t.RequirePeerCert && !t.VerifyPeer:
		l.fail(require, "needs "+prefix+".verify = verify_peer")
	}

	var intermediates int
	depth := set(l, &intermediates, integer(0, 255), prefix+".depth")
	switch {
	case depth.given() && t.VerifyPeer:
		t.MaxIntermediates = &intermediates
	case depth.given():
		l.warn(depth, "has no effect, because clients are not verified")
	}
}

func (l *loader) readVersions(t *TLS, prefix string) {
	items, source := l.list(prefix + ".versions")
	if !source.given() {
		return
	}
	versions := parseEach(l, items, tlsVersion)
	if len(versions) == 0 || slices.Max(versions) < tls.VersionTLS12 {
		l.refuse(source, "the list must include tlsv1.2 or tlsv1.3")
		return
	}
	if slices.Min(versions) < tls.VersionTLS12 {
		l.warn(source, "versions before tlsv1.2 are never offered")
	}
	t.MaxVersion = slices.Max(versions)
	if !slices.Contains(versions, tls.VersionTLS12) {
		t.MinVersion = tls.VersionTLS13
	}
}

// readCipherSuites also drops a version for which the list has no suite.
func (l *loader) readCipherSuites(t *TLS, prefix string) {
	items, source := l.list(prefix + ".ciphers")
	if !source.given() {
		return
	}
	modern := map[uint16]bool{}
	for _, s := range items {
		switch id, known := cipherSuite(s.Value); {
		case !known:
			l.warn(s, "this cipher suite is not available and is left out")
		case slices.Contains(tls13Suites, id):
			modern[id] = true
		case !slices.Contains(t.CipherSuites, id):
			t.CipherSuites = append(t.CipherSuites, id)
		}
	}
	if len(t.CipherSuites) == 0 {
		t.MinVersion = tls.VersionTLS13
	}
	if len(modern) == 0 {
		t.MaxVersion = tls.VersionTLS12
	}
	switch {
	case t.MinVersion > t.MaxVersion:
		l.refuse(source, "none of the listed cipher suites is available in the allowed TLS versions")
	case t.MaxVersion == tls.VersionTLS13 && len(modern) < len(tls13Suites):
		l.refuse(source, "list all or none of TLS_AES_128_GCM_SHA256, TLS_AES_256_GCM_SHA384 and TLS_CHACHA20_POLY1305_SHA256")
	}
}

// cipherSuite looks a suite up by its OpenSSL or its IANA name.
func cipherSuite(suiteName string) (id uint16, known bool) {
	suiteName = strings.ToUpper(suiteName)
	for _, suite := range tls.CipherSuites() {
		if suite.Name == suiteName {
			return suite.ID, true
		}
	}
	id, known = openSSLSuites[suiteName]
	return id, known
}

// CipherSuiteNames returns OpenSSL's names for the suites that a listener can be given.
func CipherSuiteNames() (names []string) {
	for _, id := range tls13Suites {
		names = append(names, tls.CipherSuiteName(id))
	}
	return append(names, slices.Sorted(maps.Keys(openSSLSuites))...)
}

// readClientTLS is readTLS for a connection that we make.
func (l *loader) readClientTLS(o *tlsclient.Options, prefix string) {
	set(l, &o.CAFile, text, prefix+".cacertfile")
	set(l, &o.CertFile, text, prefix+".certfile")
	set(l, &o.KeyFile, text, prefix+".keyfile")
	set(l, &o.KeyPassword, password, prefix+".password")
	verify := set(l, &o.SkipsVerification, choice(map[string]bool{"verify_peer": false, "verify_none": true}), prefix+".verify", prefix+".peer_verification")
	if o.SkipsVerification {
		l.warn(verify, "whoever can pose as that server can let anybody in")
	}
	set(l, &o.ServerName, text, prefix+".sni", prefix+".server_name_indication")
	if o.ServerName == "none" || o.ServerName == "disable" {
		o.ServerName, o.AnyName = "", true
	}
	var intermediates int
	if set(l, &intermediates, integer(0, 255), prefix+".depth").given() {
		o.MaxIntermediates = &intermediates
	}
	versions := Default().TLS
	l.readVersions(&versions, prefix)
	l.readCipherSuites(&versions, prefix)
	o.MinVersion, o.MaxVersion, o.CipherSuites = versions.MinVersion, versions.MaxVersion, versions.CipherSuites
}
