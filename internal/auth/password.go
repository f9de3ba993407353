package auth

import (
	"crypto/md5" //nolint:gosec // Old definitions files hold MD5 hashes.
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"slices"
)

// The hashing algorithms, by the names that definitions files use.
const (
	SHA256 = "rabbit_password_hashing_sha256"
	SHA512 = "rabbit_password_hashing_sha512"
	MD5    = "rabbit_password_hashing_md5"
)

const saltSize = 4

var algorithms = map[string]func() hash.Hash{SHA256: sha256.New, SHA512: sha512.New, MD5: md5.New}

// HashPassword returns a salted SHA256 hash.
func HashPassword(password string) string {
	salt := make([]byte, saltSize)
	_, _ = rand.Read(salt) // never fails
	return base64.StdEncoding.EncodeToString(slices.Concat(salt, digest(sha256.New, salt, password)))
}

// CheckPassword tells whether password has the given hash. Nothing has the empty hash.
func CheckPassword(algorithm, passwordHash, password string) bool {
	newHash, known := algorithms[algorithm]
	raw, err := base64.StdEncoding.DecodeString(passwordHash)
	if !known || err != nil || len(raw) <= saltSize {
		return false
	}
	return subtle.ConstantTimeCompare(raw[saltSize:], digest(newHash, raw[:saltSize], password)) == 1
}

// ResolveAlgorithm returns the algorithm of a hash. If none is named, the
// hash's length tells. The empty hash, which allows no password login, is valid.
func ResolveAlgorithm(algorithm, passwordHash string) (string, error) {
	if _, known := algorithms[algorithm]; !known && algorithm != "" {
		return "", fmt.Errorf("unknown hashing algorithm '%s': expected %s, %s or %s", algorithm, SHA256, SHA512, MD5)
	}
	raw, err := base64.StdEncoding.DecodeString(passwordHash)
	if err != nil {
		return "", errors.New("password hash is not base64")
	}
	if algorithm != "" {
		return algorithm, nil
	}
	for name, newHash := range algorithms {
		if len(raw) == saltSize+newHash().Size() {
			return name, nil
		}
	}
	return SHA256, nil
}

func digest(newHash func() hash.Hash, salt []byte, password string) []byte {
	h := newHash()
	h.Write(salt)
	h.Write([]byte(password))
	return h.Sum(nil)
}
