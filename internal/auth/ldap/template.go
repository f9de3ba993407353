package ldap

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	goldap "github.com/go-ldap/ldap/v3"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/auth/pattern"
)

// Template is a text in which ${NAME} stands for a variable.
type Template string

// Names are those of the variables that are known at some point.
type Names []string

const userDN = "user_dn"

// The variables of a user's DN, and of each kind of query.
var (
	LoginNames    = Names{"username", "ad_domain", "ad_user"}
	TagNames      = slices.Concat(LoginNames, Names{userDN})
	VHostNames    = slices.Concat(TagNames, Names{"vhost"})
	ResourceNames = slices.Concat(VHostNames, Names{"resource", "name", "permission"})
	TopicNames    = slices.Concat(ResourceNames, Names{"routing_key", "variable_map.username", "variable_map.vhost"})
)

var variablePattern = regexp.MustCompile(`\$\{[^}]*\}`)

func nameOf(variable string) string { return variable[2 : len(variable)-1] }

// Has refuses the name of a variable that is not among n.
func (n Names) Has(name string) error {
	if !slices.Contains(n, name) {
		return fmt.Errorf("the only variables here are %s", strings.Join(n, ", "))
	}
	return nil
}

// Template refuses a text with a variable that is not among n.
func (n Names) Template(text string) (Template, error) {
	for _, variable := range variablePattern.FindAllString(text, -1) {
		if err := n.Has(nameOf(variable)); err != nil {
			return "", err
		}
	}
	return Template(text), nil
}

// CheckPattern refuses a template that gives no regular expression.
func (t Template) CheckPattern() error {
	_, err := pattern.Compile(variablePattern.ReplaceAllLiteralString(string(t), "x"))
	return err
}

type variables map[string]string

func variablesOf(user *auth.Principal) variables {
	v := variables{"username": user.Name, userDN: user.DN}
	if domain, name, _ := strings.Cut(user.Name, `\`); domain != "" && name != "" {
		v["ad_domain"], v["ad_user"] = domain, name
	}
	return v
}

func (v variables) add(r auth.Request) {
	v["vhost"], v["resource"], v["name"], v["permission"] = r.VHost, r.Resource.String(), r.Name, r.Access.String()
	v["routing_key"], v["variable_map.username"], v["variable_map.vhost"] = r.Key, v["username"], r.VHost
}

// fill makes one pass, so a value that looks like a variable stays as it is.
func (t Template) fill(v variables, escape func(name, value string) string) (filled string, err error) {
	filled = variablePattern.ReplaceAllStringFunc(string(t), func(variable string) string {
		value, ok := v[nameOf(variable)]
		if !ok {
			err = auth.DenialError(`the name is not of the form DOMAIN\user`)
		}
		return escape(nameOf(variable), value)
	})
	return filled, err
}

func (t Template) asText(v variables) (string, error) {
	return t.fill(v, func(_, value string) string { return value })
}

// asDN escapes nothing in a template that is no DN, such as ${username}@example.com: there
// a value has no structure to break out of.
func (t Template) asDN(v variables) (string, error) {
	return t.fill(v, func(name, value string) string {
		if name == userDN || !strings.Contains(string(t), "=") {
			return value
		}
		return goldap.EscapeDN(value)
	})
}

func (t Template) asPattern(v variables) (string, error) {
	return t.fill(v, func(_, value string) string { return pattern.Quote(value) })
}
