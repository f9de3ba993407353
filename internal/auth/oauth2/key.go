package oauth2

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
)

// minSecret is the shortest shared secret, in bytes, that the standard allows.
const minSecret = 32

var (
	rsaAlgorithms    = []jose.SignatureAlgorithm{jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512}
	curveAlgorithms  = []jose.SignatureAlgorithm{jose.ES256, jose.ES384, jose.ES512}
	secretAlgorithms = []jose.SignatureAlgorithm{jose.HS256, jose.HS384, jose.HS512}
	allAlgorithms    = slices.Concat(rsaAlgorithms, curveAlgorithms, secretAlgorithms, []jose.SignatureAlgorithm{jose.EdDSA})
)

// IsAlgorithm tells whether tokens may be signed with the algorithm of this name.
func IsAlgorithm(name string) bool {
	return slices.Contains(allAlgorithms, jose.SignatureAlgorithm(name))
}

// signingKey is a public key, or a secret that we share with the provider.
type signingKey jose.JSONWebKey

// verifies goes by the key's own type. Otherwise anybody could sign a token with the
// public key as if it were a shared secret.
func (k *signingKey) verifies(name string) bool {
	if IsAlgorithm(k.Algorithm) && k.Algorithm != name {
		return false
	}
	algorithm := jose.SignatureAlgorithm(name)
	switch k.Key.(type) {
	case *rsa.PublicKey:
		return slices.Contains(rsaAlgorithms, algorithm)
	case *ecdsa.PublicKey:
		return slices.Contains(curveAlgorithms, algorithm)
	case ed25519.PublicKey:
		return algorithm == jose.EdDSA
	case []byte:
		return slices.Contains(secretAlgorithms, algorithm)
	}
	return false
}

func (k *signingKey) isSecret() bool {
	_, is := k.Key.([]byte)
	return is
}

// errNoKey does not say what it has found, which may be a secret.
var errNoKey = errors.New("expected a public key or a certificate in PEM, or a JSON Web Key")

// loadKey takes the path of a file with a key, or the key itself.
func loadKey(source string) (*signingKey, error) {
	data := []byte(source)
	if !strings.HasPrefix(source, "{") && !strings.Contains(source, "-----BEGIN") {
		var err error
		data, err = os.ReadFile(source)
		if err != nil {
			return nil, err
		}
	}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	if bytes.HasPrefix(data, []byte("{")) {
		return parseJWK(data)
	}
	return parsePEM(data)
}

func parsePEM(data []byte) (*signingKey, error) {
	block, _ := pem.Decode(data)
	if block == nil {
		return nil, errNoKey
	}
	if key, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
		return &signingKey{Key: key}, nil
	}
	if key, err := x509.ParsePKCS1PublicKey(block.Bytes); err == nil {
		return &signingKey{Key: key}, nil
	}
	if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
		return &signingKey{Key: cert.PublicKey}, nil
	}
	return nil, errNoKey
}

func parseJWK(data []byte) (*signingKey, error) {
	var members claims
	if json.Unmarshal(data, &members) != nil {
		return nil, errNoKey
	}
	var key jose.JSONWebKey
	if members.text("kty") == "MAC" { // UAA's form of a shared secret
		key.Key, key.Algorithm = []byte(members.text("value")), members.text("alg")
	} else {
		// Providers are careless with a key's certificates and their thumbprints, which we do not need.
		maps.DeleteFunc(members, func(name string, _ json.RawMessage) bool { return strings.HasPrefix(name, "x5") })
		data, _ = json.Marshal(members) // it has just been decoded
		if key.UnmarshalJSON(data) != nil || key.Use == "enc" {
			return nil, errNoKey
		}
	}
	if secret, isSecret := key.Key.([]byte); !isSecret {
		key = key.Public()
	} else if len(secret) < minSecret {
		return nil, errors.New("a shared secret must have at least 32 bytes")
	}
	return (*signingKey)(&key), nil
}
