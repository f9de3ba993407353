package peer

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"slices"
	"sync/atomic"
)

// MinSecretLength is the length of the shortest cluster secret, in bytes.
const MinSecretLength = 16

// Whoever reaches the port sees the public key and can try secrets against it
// offline, so deriving it is made slow.
const (
	keySalt   = "stowmq cluster key 1"
	keyRounds = 200_000
)

// AcceptedSuffix makes, of the name of the secret's file, that of a second secret. A node
// accepts that one from its peers without using it itself, so all can change over one by one.
const AcceptedSuffix = ".accepted"

// A Key proves knowledge of the cluster secret, and knows the secrets that it accepts
// from others. Every node has the same one, except during a rotation.
type Key struct{ state atomic.Pointer[keyState] }

type keyState struct {
	tls *tls.Config
	// accepted begins with the node's own.
	accepted []ed25519.PublicKey
}

// ReadKey derives the Key from the file of the secret, and from the one with AcceptedSuffix if that exists.
func ReadKey(path string) (*Key, error) {
	own, err := readSecret(path)
	if err != nil {
		return nil, err
	}
	other, err := readSecret(path + AcceptedSuffix)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return newKey(own)
	case err != nil:
		return nil, err
	}
	return newKey(own, other)
}

func readSecret(path string) (ed25519.PrivateKey, error) {
	secret, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	private, err := derive(bytes.TrimSpace(secret))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return private, nil
}

// DeriveKey turns the cluster secret into a Key. It takes a fraction of a second.
func DeriveKey(secret []byte) (*Key, error) {
	private, err := derive(secret)
	if err != nil {
		return nil, err
	}
	return newKey(private)
}

func derive(secret []byte) (ed25519.PrivateKey, error) {
	if len(secret) < MinSecretLength {
		return nil, fmt.Errorf("the cluster secret has %d bytes; it needs at least %d", len(secret), MinSecretLength)
	}
	seed, err := pbkdf2.Key(sha256.New, string(secret), []byte(keySalt), keyRounds, ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("derive the cluster key: %w", err)
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

// newKey uses the first of the keys, and accepts them all.
func newKey(keys ...ed25519.PrivateKey) (*Key, error) {
	s := new(keyState)
	for _, private := range keys {
		if public := private.Public().(ed25519.PublicKey); !s.accepts(public) {
			s.accepted = append(s.accepted, public)
		}
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, s.accepted[0], keys[0])
	if err != nil {
		return nil, fmt.Errorf("make the cluster certificate: %w", err)
	}
	s.tls = &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: keys[0]}},
		// There is no chain to verify. The handshake proves that the peer holds the
		// key of its certificate, and VerifyConnection that this key is one of ours.
		InsecureSkipVerify: true,
		ClientAuth:         tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !s.accepts(state.PeerCertificates[0].PublicKey) {
				return ErrWrongSecret
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
	key := new(Key)
	key.state.Store(s)
	return key, nil
}

func (s *keyState) accepts(peer crypto.PublicKey) bool {
	return slices.ContainsFunc(s.accepted, func(public ed25519.PublicKey) bool { return public.Equal(peer) })
}

func (k *Key) config() *tls.Config { return k.state.Load().tls }

// Become makes k the same as another key, for the connections that are opened from now on.
func (k *Key) Become(other *Key) { k.state.Store(other.state.Load()) }

// Fingerprints tell apart the secrets that k accepts, its own first. They are
// parts of the public keys, which anybody who reaches the port can see.
func (k *Key) Fingerprints() (prints []string) {
	for _, public := range k.state.Load().accepted {
		prints = append(prints, hex.EncodeToString(public[:4]))
	}
	return prints
}
