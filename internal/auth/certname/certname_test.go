package certname

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	cn     = asn1.ObjectIdentifier{2, 5, 4, 3}
	c      = asn1.ObjectIdentifier{2, 5, 4, 6}
	street = asn1.ObjectIdentifier{2, 5, 4, 9}
	ou     = asn1.ObjectIdentifier{2, 5, 4, 11}
	uid    = asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 1}
	dc     = asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}
	email  = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}
)

func step(oid asn1.ObjectIdentifier, tag int, value string) attributeSET {
	return attributeSET{{oid, asn1.RawValue{Tag: tag, Bytes: []byte(value)}}}
}

func encode(t testing.TB, value any) []byte {
	t.Helper()
	der, err := asn1.Marshal(value)
	require.NoError(t, err)
	return der
}

// The spellings are those of rabbit_cert_info:subject in RabbitMQ 4.2.5.
func TestDistinguished(t *testing.T) {
	const utf8, ia5 = asn1.TagUTF8String, asn1.TagIA5String
	for want, steps := range map[string][]attributeSET{
		"CN=till,UID=u1,DC=example,DC=test": {step(dc, ia5, "test"), step(dc, ia5, "example"), step(uid, utf8, "u1"), step(cn, utf8, "till")},
		`CN=Zo\C3\AB`:                       {step(cn, utf8, "Zoë")},
		`OU=Zo\C3\AB`:                       {step(ou, asn1.TagT61String, "Zo\xeb")},
		`CN=Z\C3\AB\CE\BB`:                  {step(cn, asn1.TagBMPString, "\x00Z\x00\xeb\x03\xbb")},
		`CN=\7E=#\0A\"\+\,\;\<\>\\\ `:       {step(cn, utf8, "~=#\n\"+,;<>\\ ")},
		`CN=\# a \ ,CN=\ `:                  {step(cn, utf8, " "), step(cn, utf8, "# a  ")},
		"OU=b+UID=u":                        {append(step(ou, utf8, "b"), step(uid, utf8, "u")...)},
		"EMAILADDRESS=a@b.test,C=DE":        {step(c, asn1.TagPrintableString, "DE"), step(email, ia5, "a@b.test")},
		`EMAILADDRESS=Zo\EB`:                {step(email, utf8, "Zoë")},
		"2.5.4.9=High St":                   {step(street, utf8, "High St")},
		`UID=\<\<22\,2\,100\,101\>\>`:       {step(uid, ia5, "de")},
		`UID=\<\<22\,37\,115\,111\,109\,101\,111\,110\,101\,46\,119\,105\,116\,104\,46\,97\,46\,108\,111\,110\,` +
			`\0A  103\,46\,110\,97\,109\,101\,64\,101\,120\,97\,109\,112\,108\,101\,46\,116\,101\,115\,116\>\>`: {
			step(uid, ia5, "someone.with.a.long.name@example.test"),
		},
	} {
		assert.Equal(t, want, Distinguished(encode(t, steps)))
	}
}

func TestAlternative(t *testing.T) {
	name := func(tag int, value string) asn1.RawValue {
		return asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: tag, IsCompound: tag == 0, Bytes: []byte(value)}
	}
	principal := string(encode(t, asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 311, 20, 2, 3})) + string(encode(t, name(0, "\x0c\x06ann@ad")))
	cert := &x509.Certificate{Extensions: []pkix.Extension{{Id: alternativeNames, Value: encode(t, []asn1.RawValue{
		name(2, "a.test"), name(1, "ann@a.test"), name(2, "b.test"), name(6, "SPIFFE://shop/till"), name(7, "\x0a\x00\x00\x01"), name(0, principal),
	})}}}
	for kind, want := range map[Kind]string{DNS: "a.test", Email: "ann@a.test", URI: "SPIFFE://shop/till", IP: "10.0.0.1", Other: "ann@ad"} {
		assert.Equal(t, want, Alternative(cert, kind, 0))
		assert.Empty(t, Alternative(cert, kind, 2))
		assert.Empty(t, Alternative(new(x509.Certificate), kind, 0))
	}
	assert.Equal(t, "b.test", Alternative(cert, DNS, 1))
}

// A login also tries Go's spelling, so neither may be the other's for another subject.
func FuzzNoValuePassesForAnother(f *testing.F) {
	f.Add(`Zo\C3\AB`, "Zoë")
	f.Add("a,CN=b", "a")
	f.Add("#130161", "a")
	f.Fuzz(func(t *testing.T, a, b string) {
		if _, err := asn1.Marshal([]string{a, b}); err != nil || a == b {
			return
		}
		for _, oid := range []asn1.ObjectIdentifier{cn, street, {2, 5, 4, 15}} {
			ours := Distinguished(encode(t, []attributeSET{step(oid, asn1.TagUTF8String, a)}))
			require.NotEqual(t, ours, Distinguished(encode(t, []attributeSET{step(oid, asn1.TagUTF8String, b)})))
			require.NotEqual(t, ours, pkix.RDNSequence{{{Type: oid, Value: b}}}.String())
			require.NotEqual(t, ours, pkix.RDNSequence{{{Type: oid, Value: b}}, {{Type: oid, Value: b}}}.String())
		}
	})
}
