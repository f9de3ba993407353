package link

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
)

// MinSecretLength is the length of the shortest cluster secret, in bytes.
const MinSecretLength = 16

// Whoever reaches the port sees the public key and can try secrets against it
// offline, so deriving it is made slow.
const (
	keySalt   = "stowmq cluster key 1"
	keyRounds = 200_000
)

// A Key proves knowledge of the cluster secret. Every node has the same one.
type Key struct{ tls *tls.Config }

// DeriveKey turns the cluster secret into a Key. It takes a fraction of a second.
func DeriveKey(secret []byte) (*Key, error) {
	if len(secret) < MinSecretLength {
		return nil, fmt.Errorf("the cluster secret has %d bytes; it needs at least %d", len(secret), MinSecretLength)
	}
	seed, err := pbkdf2.Key(sha256.New, string(secret), []byte(keySalt), keyRounds, ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("derive the cluster key: %w", err)
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, fmt.Errorf("make the cluster certificate: %w", err)
	}
	return &Key{&tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		// There is no chain to verify. The handshake proves that the peer holds the
		// key of its certificate, and VerifyConnection that this key is ours.
		InsecureSkipVerify: true,
		ClientAuth:         tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrWrongSecret
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}}, nil
}
