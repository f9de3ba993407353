package links

import (
	"bytes"
	"encoding/json"
	"strings"
)

// hiddenURI stands for a URI that cannot be read, and so may have its password anywhere.
const hiddenURI = "(hidden)"

// WithoutSecrets returns a parameter's value with each URI as URI.String shows it. The
// value need not be valid, since the first release stored whatever it was given.
func WithoutSecrets(value json.RawMessage) json.RawMessage {
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	var tree any
	_ = decoder.Decode(&tree)                       // what is not JSON shows as null
	shown, _ := json.Marshal(hideSecrets(tree, "")) // what was decoded always encodes
	return shown
}

// hideSecrets takes a decoded value, and the key that it or its list has.
func hideSecrets(value any, key string) any {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			value[key] = hideSecrets(member, key)
		}
	case []any:
		for i, item := range value {
			value[i] = hideSecrets(item, key)
		}
	case string:
		if !strings.HasSuffix(key, "uri") && !strings.Contains(value, "://") {
			return value
		}
		if uri, err := ParseURI(value); err == nil {
			return uri.String()
		}
		return hiddenURI
	}
	return value
}
