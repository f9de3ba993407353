// Package certname spells the names in a certificate as RabbitMQ does. Users
// who log in by certificate are stored under those spellings, so each byte
// counts, and RabbitMQ's departures from RFC 4514 are kept.
//
// Its functions are pure, and any goroutine may call them. They return an empty
// string for a name that is missing or malformed.
package certname

import (
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/charmap"
)

const (
	commonName      = "2.5.4.3"
	country         = "2.5.4.6"
	domainComponent = "0.9.2342.19200300.100.1.25"
	emailAddress    = "1.2.840.113549.1.9.1"
)

// labels has the attribute types that are not written as numbers.
var labels = map[string]string{
	commonName:                  "CN",
	"2.5.4.4":                   "SN",
	"2.5.4.5":                   "SERIALNUMBER",
	country:                     "C",
	"2.5.4.7":                   "L",
	"2.5.4.8":                   "ST",
	"2.5.4.10":                  "O",
	"2.5.4.11":                  "OU",
	"2.5.4.12":                  "TITLE",
	"2.5.4.42":                  "GIVENNAME",
	"2.5.4.43":                  "INITIALS",
	"2.5.4.44":                  "GENERATIONQUALIFIER",
	"2.5.4.65":                  "PSEUDONYM",
	domainComponent:             "DC",
	"0.9.2342.19200300.100.1.1": "UID",
	emailAddress:                "EMAILADDRESS",
}

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// attributeSET is one step of a name. Package asn1 knows a set by this ending.
type attributeSET []attribute

func parse(rawName []byte) []attributeSET {
	var steps []attributeSET
	if _, err := asn1.Unmarshal(rawName, &steps); err != nil {
		return nil
	}
	return steps
}

// Distinguished spells a certificate's RawSubject or RawIssuer, last step first.
func Distinguished(rawName []byte) string {
	var steps []string
	for _, step := range slices.Backward(parse(rawName)) {
		parts := make([]string, len(step))
		for i, a := range step {
			label, known := labels[a.Type.String()]
			if !known {
				label = a.Type.String()
			}
			parts[i] = label + "=" + escape(a.text())
		}
		steps = append(steps, strings.Join(parts, "+"))
	}
	return strings.Join(steps, ",")
}

// Common returns the subject's common names with commas between, first step first.
func Common(cert *x509.Certificate) string {
	var names []string
	for _, a := range slices.Concat(parse(cert.RawSubject)...) {
		if a.Type.String() == commonName {
			names = append(names, a.text())
		}
	}
	return strings.Join(names, ",")
}

// text returns the bytes that RabbitMQ makes of a value, which depend on the
// kind of string that Erlang expects of the attribute.
func (a attribute) text() string {
	var text string
	_, err := asn1.Unmarshal(a.Value.FullBytes, &text)
	switch oid := a.Type.String(); {
	case err != nil:
	case oid == country || oid == emailAddress:
		if latin1, err := charmap.ISO8859_1.NewEncoder().String(text); err == nil {
			return latin1
		}
	case oid == domainComponent || a.Value.Tag != asn1.TagIA5String && a.Value.Tag != asn1.TagNumericString:
		return text
	}
	return erlangBinary(a.Value.FullBytes)
}

// erlangBinary prints a value that is no expected string as Erlang does, with
// the line breaks, which are part of the name.
func erlangBinary(der []byte) string {
	const lineLength = 79
	var out strings.Builder
	line := "<<"
	for i, b := range der {
		number := strconv.Itoa(int(b))
		if i < len(der)-1 {
			number += ","
		}
		if len(line)+len(number) > lineLength {
			out.WriteString(line + "\n")
			line = "  "
		}
		line += number
	}
	return out.String() + line + ">>"
}

func escape(value string) string {
	var out strings.Builder
	for i, c := range []byte(value) {
		switch {
		case c < ' ' || c >= '~':
			fmt.Fprintf(&out, `\%02X`, c)
			continue
		case strings.IndexByte(`"+,;<>\`, c) >= 0, c == '#' && i == 0, c == ' ' && (i == 0 || i == len(value)-1):
			out.WriteByte('\\')
		}
		out.WriteByte(c)
	}
	return out.String()
}

// Kind is a kind of subject alternative name.
type Kind string

// The kinds, under their names in rabbitmq.conf.
const (
	DNS   Kind = "dns"
	Email Kind = "email"
	URI   Kind = "uri"
	IP    Kind = "ip"
	Other Kind = "other_name"
)

var (
	alternativeNames = asn1.ObjectIdentifier{2, 5, 29, 17}
	// kindOfTag is from GeneralName in RFC 5280.
	kindOfTag = map[int]Kind{0: Other, 1: Email, 2: DNS, 6: URI, 7: IP}
)

// Alternative returns one of the subject's alternative names of a kind, counting
// from 0. It reads the extension itself, because package x509 leaves out other
// names and respells URIs.
func Alternative(cert *x509.Certificate, kind Kind, index int) string {
	var names []asn1.RawValue
	for _, extension := range cert.Extensions {
		if extension.Id.Equal(alternativeNames) {
			_, _ = asn1.Unmarshal(extension.Value, &names) // what is malformed has no names
		}
	}
	names = slices.DeleteFunc(names, func(n asn1.RawValue) bool {
		return n.Class != asn1.ClassContextSpecific || kindOfTag[n.Tag] != kind
	})
	switch {
	case index >= len(names):
		return ""
	case kind == IP:
		return net.IP(names[index].Bytes).String()
	case kind == Other:
		var other struct {
			Type  asn1.ObjectIdentifier
			Value string `asn1:"explicit,tag:0"`
		}
		if _, err := asn1.UnmarshalWithParams(names[index].FullBytes, &other, "tag:0"); err != nil {
			return ""
		}
		return other.Value
	}
	return string(names[index].Bytes)
}
