package oauth2

import (
	"context"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/auth"
)

// umaScopes is where Keycloak's requesting party tokens have theirs.
const umaScopes = "authorization.permissions.scopes"

const vhostVariable = "{vhost}"

var variablePattern = regexp.MustCompile(`\{[^{}]*\}`)

// readScopes returns the permissions in a token, without their prefix, and its tags.
func (s *ResourceServer) readScopes(c claims) (permissions, tags []string) {
	found := wordsOf(c["scope"])
	for _, path := range append([]string{umaScopes}, s.ScopeClaims...) {
		if raw, ok := c[path]; ok { // a claim that is named by a URL has dots of its own
			found = append(found, s.scopesAt(raw, nil)...)
			continue
		}
		parts := strings.Split(path, ".")
		found = append(found, s.scopesAt(c[parts[0]], parts[1:])...)
	}
	for _, alias := range slices.Compact(slices.Sorted(slices.Values(found))) {
		found = append(found, s.Aliases[alias]...)
	}
	for _, scope := range slices.Compact(slices.Sorted(slices.Values(found))) {
		scope, counts := strings.CutPrefix(scope, s.ScopePrefix)
		if !counts {
			continue
		}
		if tag, isTag := strings.CutPrefix(scope, "tag:"); isTag {
			tags = append(tags, tag)
		} else if scope, ok := c.expand(scope); ok && parsePermission(scope) != nil {
			permissions = append(permissions, scope)
		}
	}
	return permissions, tags
}

// scopesAt follows a path through objects, and through each item of the lists on the way.
func (s *ResourceServer) scopesAt(raw json.RawMessage, path []string) (scopes []string) {
	var object claims
	var list []json.RawMessage
	switch isObject := json.Unmarshal(raw, &object) == nil; {
	case len(path) == 0 && isObject: // the scopes of each resource server, without its id
		for _, scope := range wordsOf(object[s.ID]) {
			scopes = append(scopes, s.ID+"."+scope)
		}
	case len(path) == 0:
		return wordsOf(raw)
	case isObject:
		return s.scopesAt(object[path[0]], path[1:])
	case json.Unmarshal(raw, &list) == nil:
		for _, item := range list {
			scopes = append(scopes, s.scopesAt(item, path)...)
		}
	}
	return scopes
}

// wordsOf reads a list of strings, or one string with spaces between its words.
func wordsOf(raw json.RawMessage) (words []string) {
	var text string
	if json.Unmarshal(raw, &text) == nil {
		return strings.Fields(text)
	}
	_ = json.Unmarshal(raw, &words) // what is no string is left empty
	return slices.DeleteFunc(words, func(word string) bool { return word == "" })
}

// expand replaces each {CLAIM}. The value is escaped, so that a user who is called * gets no
// wildcard. A scope with a claim that the token lacks grants nothing.
func (c claims) expand(scope string) (expanded string, ok bool) {
	ok = true
	expanded = variablePattern.ReplaceAllStringFunc(scope, func(variable string) string {
		if variable == vhostVariable {
			return variable
		}
		value := c.text(variable[1 : len(variable)-1])
		ok = ok && value != ""
		return url.QueryEscape(value)
	})
	return expanded, ok
}

// permission is a scope of the form ACCESS:VHOST/NAME or ACCESS:VHOST/NAME/KEY.
type permission struct {
	access, vhost, name string
	// key is nil if the scope has none. It then allows nothing that needs one.
	key *string
}

func parsePermission(scope string) *permission {
	access, rest, _ := strings.Cut(scope, ":")
	parts := strings.Split(rest, "/")
	if !slices.Contains([]string{"configure", "write", "read"}, access) || len(parts) < 2 || len(parts) > 3 {
		return nil
	}
	p := &permission{access: access, vhost: parts[0], name: parts[1]}
	if len(parts) == 3 {
		p.key = &parts[2]
	}
	return p
}

// anyPermission tells whether one of a principal's permissions in a vhost passes a test.
func anyPermission(p *auth.Principal, vhost string, test func(*permission) bool) bool {
	return slices.ContainsFunc(p.Scopes, func(scope string) bool {
		granted := parsePermission(strings.ReplaceAll(scope, vhostVariable, url.QueryEscape(vhost)))
		return granted != nil && matches(granted.vhost, vhost) && test(granted)
	})
}

// Check implements part of auth.Backend. The broker minds the expiry.
func (*Backend) Check(_ context.Context, p *auth.Principal, r auth.Request) error {
	allowed := anyPermission(p, r.VHost, func(granted *permission) bool {
		return r.Resource == auth.VHost || granted.access == r.Access.String() && matches(granted.name, r.Name) &&
			(r.Resource != auth.Topic || granted.key != nil && matches(*granted.key, r.Key))
	})
	if !allowed {
		return auth.ErrDenied
	}
	return nil
}

// RestrictsKeys implements part of auth.Backend. It is false if each write permission takes
// all keys, or one takes all keys of all exchanges.
func (*Backend) RestrictsKeys(p *auth.Principal, vhost string) bool {
	anyKey := func(granted *permission) bool { return granted.key != nil && *granted.key == "*" }
	return anyPermission(p, vhost, func(granted *permission) bool { return granted.access == "write" && !anyKey(granted) }) &&
		!anyPermission(p, vhost, func(granted *permission) bool {
			return granted.access == "write" && granted.name == "*" && anyKey(granted)
		})
}

// matches reads a pattern in which * stands for any text, and all else is percent-encoded.
func matches(pattern, name string) bool {
	parts := strings.Split(pattern, "*")
	for i, encoded := range parts {
		part, err := url.QueryUnescape(encoded)
		found := false
		switch isLast := i == len(parts)-1; {
		case err != nil:
		case i == 0 && isLast:
			return name == part
		case isLast:
			return strings.HasSuffix(name, part)
		case i == 0:
			name, found = strings.CutPrefix(name, part)
		default:
			_, name, found = strings.Cut(name, part)
		}
		if !found {
			break
		}
	}
	return false
}
