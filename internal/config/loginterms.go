package config

import (
	"encoding/json"
	"strconv"
	"strings"
)

// This file is the part of appenv.go for the login back ends, whose terms have shapes of their own.

// queryKeys are the keys of the settings whose terms stay terms.
var queryKeys = map[string]string{
	"auth_ldap.vhost_access_query":    ldapPrefix + "queries.vhost_access",
	"auth_ldap.resource_access_query": ldapPrefix + "queries.resource_access",
	"auth_ldap.topic_access_query":    ldapPrefix + "queries.topic_access",
	"auth_ldap.tag_queries":           ldapPrefix + "queries.tags",
}

// addLoginEntry returns false for a setting that needs no special care.
func (a *appSettings) addLoginEntry(key string, value term) bool {
	isCouple := value.kind == tupleTerm && len(value.items) == 2
	switch {
	case (key == "auth_backends" || key == "http_dispatch.auth_backends") && value.kind == listTerm && len(value.items) > 0:
		for i, step := range value.items {
			a.addStep(key+"."+strconv.Itoa(i+1), step)
		}
	case key == "auth_cache.cached_backend":
		a.addStep(key, value)
	case queryKeys[key] != "":
		a.add(queryKeys[key], value.String(), value)
	case (key == ldapPrefix+"dn_lookup_bind" || key == ldapPrefix+"other_bind") && isCouple:
		a.addTerm(key+".user_dn", value.items[0])
		a.addTerm(key+".password", value.items[1])
	case key == oauth2Prefix+"key_config":
		a.eachPair(value, a.addKeyConfig)
	case key == oauth2Prefix+"scope_aliases":
		a.eachMember(key, value, func(i int, alias, scopes term) {
			words := []string{scopes.text}
			for _, scope := range scopes.items {
				words = append(words, scope.text)
			}
			a.addValue(key+"."+strconv.Itoa(i+1)+".alias", alias)
			a.add(key+"."+strconv.Itoa(i+1)+".scope", strings.Join(words, " "), scopes)
		})
	default:
		return false
	}
	return true
}

// addStep takes a back end, or {AUTHN, AUTHZ}.
func (a *appSettings) addStep(key string, step term) {
	if !step.isPair() {
		a.addValue(key, step)
		return
	}
	authz := step.items[1]
	if authz.kind == listTerm && len(authz.items) == 1 {
		authz = authz.items[0]
	}
	a.addValue(key+".authn", step.items[0])
	a.addValue(key+".authz", authz)
}

func (a *appSettings) addKeyConfig(name string, value term) {
	key := oauth2Prefix + keyPart(name)
	switch name {
	case "signing_keys":
		a.eachMember(key, value, func(_ int, id, source term) {
			member := key + "." + keyPart(id.text)
			switch form, content, _ := source.pair(); {
			case memberName(member, key+".") != id.text:
				a.refuse(Setting{Origin: a.origin(id.line), Key: key}, "a key's id may have only letters, digits and . _ -")
			case form == "map":
				members := map[string]string{}
				a.eachMember(member, content, func(_ int, name, value term) { members[name.text] = value.text })
				encoded, _ := json.Marshal(members) // strings always encode
				a.add(member, string(encoded), source)
			case form == "pem", form == "pem_file", form == "json":
				a.addValue(member, content)
			default:
				a.addValue(member+".erlang_term", source)
			}
		})
	case "default_key", "algorithms", "jwks_url", "jwks_uri":
		a.addTerm(key, value)
	default:
		a.addTerm(oauth2Prefix+"https."+keyPart(name), value)
	}
}

// eachMember is eachPair for a map, whose names need not be atoms.
func (a *appSettings) eachMember(key string, list term, use func(i int, name, value term)) {
	malformed := func(t term) { a.fail(Setting{Origin: a.origin(t.line), Key: key}, "expected a map") }
	if list.kind != listTerm {
		malformed(list)
		return
	}
	for i, item := range list.items {
		if item.kind == tupleTerm && len(item.items) == 2 && item.items[0].isScalar() {
			use(i, item.items[0], item.items[1])
		} else {
			malformed(item)
		}
	}
}
