// Package durability holds the rules of the durability check: what in a broker's
// definitions and traffic would lose messages in a restart or a crash, how each
// such finding is named, and how it is put right.
//
// It does no I/O and reads no clock. A Watch may be used by any number of
// goroutines at once; all else is plain values.
package durability

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Kind is a rule. Its text starts the ids of its findings, which users keep in files.
type Kind string

// The rules about definitions.
const (
	transientExchange           Kind = "transient-exchange"
	transientQueue              Kind = "transient-queue"
	transientBinding            Kind = "transient-binding"
	missingDeadLetterExchange   Kind = "missing-dead-letter-exchange"
	transientDeadLetterExchange Kind = "transient-dead-letter-exchange"
	missingAlternateExchange    Kind = "missing-alternate-exchange"
	transientAlternateExchange  Kind = "transient-alternate-exchange"
	tooFewMembers               Kind = "too-few-members"
	ineffectivePolicyKey        Kind = "ineffective-policy-key"
)

// The rules about traffic.
const (
	transientMessages    Kind = "transient-messages"
	unconfirmedPublishes Kind = "unconfirmed-publishes"
	autoAckConsumer      Kind = "auto-ack-consumer"
)

var kinds = []Kind{
	transientExchange, transientQueue, transientBinding,
	missingDeadLetterExchange, transientDeadLetterExchange, missingAlternateExchange, transientAlternateExchange,
	tooFewMembers, ineffectivePolicyKey,
	transientMessages, unconfirmedPublishes, autoAckConsumer,
}

// Finding is one thing that can lose messages.
type Finding struct {
	// ID is the same on every run and node, and needs no quotes in a shell.
	ID    string `json:"id"`
	Kind  Kind   `json:"kind"`
	VHost string `json:"vhost"`
	// Object is "queue", "exchange", "policy" or "operator-policy". A binding is told by its destination.
	Object  string `json:"object"`
	Name    string `json:"name"`
	Problem string `json:"problem"`
	// Remedy is a shell command, or advice where no command will do.
	Remedy string `json:"remedy"`
	// Clients has the latest offender on each node, where that is known.
	Clients  []Client  `json:"clients,omitempty"`
	LastSeen time.Time `json:"last_seen,omitzero"`
}

// Report is the outcome of a check.
type Report struct {
	// Passed: there are no findings, and every node has answered.
	Passed   bool      `json:"passed"`
	Findings []Finding `json:"findings"`
	Accepted []Finding `json:"accepted"`
	// Unreachable are the nodes whose traffic is unknown.
	Unreachable []string `json:"unreachable_nodes"`
	// WindowSeconds is how far back traffic counts.
	WindowSeconds int64 `json:"window_seconds"`
}

// NewReport returns a report in which nothing is accepted yet.
func NewReport(findings []Finding, unreachable []string, window time.Duration) Report {
	r := Report{
		Findings: append([]Finding{}, findings...), Accepted: []Finding{},
		Unreachable: append([]string{}, unreachable...), WindowSeconds: int64(window / time.Second),
	}
	r.updatePassed()
	return r
}

func (r *Report) updatePassed() { r.Passed = len(r.Findings) == 0 && len(r.Unreachable) == 0 }

// object is a queue, an exchange or a policy.
type object struct{ kind, vhost, name string }

const queue, exchange, regularPolicy, operatorPolicy = "queue", "exchange", "policy", "operator-policy"

func (o object) String() string { return fmt.Sprintf("%s '%s'", o.kind, o.name) }

func (o object) finding(kind Kind, problem, remedy string) Finding {
	return Finding{ID: id(kind, o.vhost, o.name), Kind: kind, VHost: o.vhost, Object: o.kind, Name: o.name, Problem: problem, Remedy: remedy}
}

func (o object) makeDurable() string {
	verb := ctlCommand("alter_"+o.kind, o.vhost)
	if strings.HasPrefix(o.name, "-") {
		return verb + " --durable true -- " + shellWord(o.name)
	}
	return verb + " " + shellWord(o.name) + " --durable true"
}

// commandOn returns a command with arguments, which may look like options.
func commandOn(name, vhost string, args ...string) string {
	command := ctlCommand(name, vhost)
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") }) {
		command += " --"
	}
	for _, arg := range args {
		command += " " + shellWord(arg)
	}
	return command
}

func ctlCommand(name, vhost string) string {
	if vhost == "/" {
		return "stowmq ctl " + name
	}
	return "stowmq ctl " + name + " -p " + shellWord(vhost)
}

// id joins names with colons, and percent-encodes all in them that is not plain.
func id(kind Kind, names ...string) string {
	text := []byte(kind)
	for _, name := range names {
		text = append(text, ':')
		for _, c := range []byte(name) {
			if isPlain(rune(c)) {
				text = append(text, c)
			} else {
				text = fmt.Appendf(text, "%%%02X", c)
			}
		}
	}
	return string(text)
}

func isPlain(r rune) bool {
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("._-/@+", r))
}

// shellWord quotes text. What a terminal would not show is spelled out in bytes.
func shellWord(text string) string {
	switch {
	case text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !isPlain(r) }):
		return text
	case !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }):
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	word := []byte("$'")
	for _, c := range []byte(text) {
		if isPlain(rune(c)) {
			word = append(word, c)
		} else {
			word = fmt.Appendf(word, `\x%02x`, c)
		}
	}
	return string(word) + "'"
}
