package topology

import (
	"crypto/sha256"
	"encoding/base64"
)

// Digest names a binding's arguments in a URL. It is empty if there are none.
func (a Arguments) Digest() string {
	if len(a) == 0 {
		return ""
	}
	sum := sha256.Sum256([]byte(a.Table().Key()))
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}
