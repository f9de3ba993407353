package mgmt

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/mgmtapi"
)

type certificate struct {
	Node      string    `json:"node"`
	File      string    `json:"certfile"`
	ExpiresOn time.Time `json:"expires_on"`
}

var daysIn = map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}

func checkCertificates(c *call) error {
	within, err := strconv.ParseUint(c.params["within"], 10, 16)
	days, known := daysIn[c.params["unit"]]
	if err != nil || !known {
		return badRequest("expected a number of days, weeks, months or years")
	}
	var v verdict
	for _, l := range c.Config.Listeners() {
		if l.TLS == nil {
			continue
		}
		expiry, err := firstExpiry(l.TLS)
		if err != nil {
			return c.sendVerdict(verdict{Reason: err.Error()})
		}
		found := certificate{c.Config.NodeName, l.TLS.CertFile, expiry}
		if expiry.Before(time.Now().AddDate(0, 0, int(within)*days)) && !slices.Contains(v.Expired, found) {
			v.Reason, v.Expired = "Certificates expiring", append(v.Expired, found)
		}
	}
	return c.sendVerdict(v)
}

// firstExpiry covers both the file and what a handshake sends. That has the
// intermediates of the authorities' file, and is the old chain after a renewal has failed.
func firstExpiry(settings *config.TLS) (time.Time, error) {
	data, err := os.ReadFile(settings.CertFile)
	if err != nil {
		return time.Time{}, err
	}
	var all []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		// The file may hold the key as well.
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			all = append(all, cert)
		}
	}
	if all == nil {
		return time.Time{}, fmt.Errorf("%s holds no certificate", settings.CertFile)
	}
	if settings.Served != nil {
		all = append(all, settings.Served()...)
	}
	return slices.MinFunc(all, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter, nil
}

func listCertificates(c *call) error {
	all := []mgmtapi.ListenerCertificates{}
	files := make(map[string]*config.TLS)
	for _, l := range c.Config.Listeners() {
		files[l.Protocol] = l.TLS
	}
	for _, l := range c.listeners() {
		settings := files[l.Protocol]
		if settings == nil {
			continue
		}
		chain, chainErr := certificatesIn(settings.CertFile)
		authorities, err := certificatesIn(settings.CAFile)
		if err := errors.Join(chainErr, err); err != nil {
			return unavailable(err.Error())
		}
		all = append(all, mgmtapi.ListenerCertificates{Listener: l, Chain: chain, Authorities: authorities})
	}
	return c.show(all)
}

// certificatesIn leaves out the key, which the file may hold as well.
func certificatesIn(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	data, err := os.ReadFile(path)
	var certificates []byte
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	return string(certificates), err
}
