package netio

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/youmark/pkcs8"
)

// parseCertificates returns the certificates in a PEM file, without those that are malformed.
func parseCertificates(file []byte) (certs []*x509.Certificate) {
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			certs = append(certs, cert)
		}
	}
	return certs
}

func isSelfIssued(cert *x509.Certificate) bool { return bytes.Equal(cert.RawIssuer, cert.RawSubject) }

// issuersOf returns the issuer of cert, its issuer and so on, as far as
// authorities has them. It passes over those that have expired, which files
// keep beside their successors.
func issuersOf(cert *x509.Certificate, authorities []*x509.Certificate) (issuers []*x509.Certificate) {
	now := time.Now()
	for !isSelfIssued(cert) {
		i := slices.IndexFunc(authorities, func(a *x509.Certificate) bool {
			return bytes.Equal(cert.RawIssuer, a.RawSubject) && now.After(a.NotBefore) && now.Before(a.NotAfter) &&
				!slices.Contains(issuers, a) && cert.CheckSignatureFrom(a) == nil
		})
		if i < 0 {
			break
		}
		cert = authorities[i]
		issuers = append(issuers, cert)
	}
	return issuers
}

// completeChain adds the issuers that a client needs if it trusts only the root.
func completeChain(pair *tls.Certificate, authorities []*x509.Certificate) {
	last, err := x509.ParseCertificate(pair.Certificate[len(pair.Certificate)-1])
	if err != nil {
		return // clients may understand what package x509 does not
	}
	for _, issuer := range issuersOf(last, authorities) {
		if !slices.ContainsFunc(pair.Certificate, func(der []byte) bool { return bytes.Equal(der, issuer.Raw) }) {
			pair.Certificate = append(pair.Certificate, issuer.Raw)
		}
	}
}

// limitIntermediates returns a check for [tls.Config.VerifyConnection]. Package
// x509 ends a chain at any of the authorities, so the count goes on from there
// to the root.
func limitIntermediates(limit int, authorities []*x509.Certificate) func(tls.ConnectionState) error {
	isShort := func(chain []*x509.Certificate) bool {
		issuers := slices.Concat(chain[1:], issuersOf(chain[len(chain)-1], authorities))
		return len(slices.DeleteFunc(issuers, isSelfIssued)) <= limit
	}
	return func(state tls.ConnectionState) error {
		if len(state.VerifiedChains) > 0 && !slices.ContainsFunc(state.VerifiedChains, isShort) {
			return fmt.Errorf("the client's certificate has more than %d intermediate authorities", limit)
		}
		return nil
	}
}

// decryptKey returns a PEM file with its key in the clear.
func decryptKey(file []byte, password string) ([]byte, error) {
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		isLegacy := x509.IsEncryptedPEMBlock(block) //nolint:staticcheck // OpenSSL before version 3 writes such keys.
		if !isLegacy && block.Type != "ENCRYPTED PRIVATE KEY" {
			continue
		}
		if password == "" {
			return nil, errors.New("the key is encrypted, and no password is set")
		}
		plain := &pem.Block{Type: "PRIVATE KEY"}
		var err error
		if isLegacy {
			plain.Bytes, err = x509.DecryptPEMBlock(block, []byte(password)) //nolint:staticcheck // As above.
		} else {
			plain.Bytes, err = decryptPKCS8(block.Bytes, password)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot decrypt the key: %w", err)
		}
		return pem.EncodeToMemory(plain), nil
	}
	return file, nil
}

func decryptPKCS8(der []byte, password string) (plain []byte, err error) {
	// The library panics at lengths that do not fit the cipher, and a bad renewal must not end the process.
	defer func() {
		if recover() != nil {
			err = errors.New("it is malformed")
		}
	}()
	key, err := pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
	if err != nil {
		return nil, err
	}
	return x509.MarshalPKCS8PrivateKey(key)
}
