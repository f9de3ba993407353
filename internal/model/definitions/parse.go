package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stowmq/stowmq/internal/model/preview"
)

// SyntaxError is the error for input that is not a definitions document at all.
type SyntaxError struct {
	// Line and Column count from 1, in characters.
	Line, Column int
	Reason       string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Reason)
}

// parser reads documents one object at a time, so that a faulty object is one
// problem among others, and has a position.
type parser struct {
	Document
	problems []Problem
	warnings []string

	text    []byte
	decoder *json.Decoder
	// line and column count from 0, and are those of text[counted].
	counted, line, column int
}

// quotedCharacter is the piece of the input in encoding/json's errors. It may
// be part of a password.
var quotedCharacter = regexp.MustCompile(` '(\\.[0-9a-f]*|.)'`)

// parse adds a document's objects to those that p has.
func (p *parser) parse(data []byte) error {
	// Windows tools add a byte order mark, and PowerShell's > writes UTF-16.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	p.text, p.counted, p.line, p.column = text, 0, 0, 0
	if err != nil {
		return p.faultAt(len(text), "the text is not UTF-8")
	}
	if err := p.checkSyntax(); err != nil {
		return err
	}
	p.decoder = json.NewDecoder(bytes.NewReader(text))
	if start := p.next(); text[start] != '{' {
		return p.faultAt(start, "definitions must be a JSON object")
	}
	p.skipToken()
	for p.decoder.More() {
		token, _ := p.decoder.Token() // the syntax is checked
		key, _ := token.(string)
		if err := p.parseMember(key); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) checkSyntax() error {
	for offset := 0; offset < len(p.text); {
		r, size := utf8.DecodeRune(p.text[offset:])
		if r == utf8.RuneError && size == 1 {
			return p.faultAt(offset, "the text is not UTF-8")
		}
		offset += size
	}
	var value json.RawMessage
	if fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(p.text, &value)); ok {
		return p.faultAt(max(int(fault.Offset)-1, 0), "not JSON: "+quotedCharacter.ReplaceAllString(fault.Error(), ""))
	}
	return nil
}

func (p *parser) parseMember(key string) error {
	switch key {
	case "users":
		return parseList(p, key, preview.KindUser, &p.Users, User{})
	case "vhosts":
		return parseList(p, key, preview.KindVHost, &p.VHosts, VHost{})
	case "permissions":
		return parseList(p, key, preview.KindPermission, &p.Permissions, Permission{})
	case "topic_permissions":
		return parseList(p, key, preview.KindTopicPermission, &p.TopicPermissions, TopicPermission{})
	case "parameters":
		return parseList(p, key, preview.KindParameter, &p.Parameters, Parameter{})
	case "global_parameters":
		return parseList(p, key, preview.KindGlobalParameter, &p.GlobalParameters, GlobalParameter{})
	case "policies":
		return parseList(p, key, preview.KindPolicy, &p.Policies, Policy{})
	case "queues":
		return parseList(p, key, preview.KindQueue, &p.Queues, Queue{Durable: true})
	case "exchanges":
		return parseList(p, key, preview.KindExchange, &p.Exchanges, Exchange{Durable: true})
	case "bindings":
		return parseList(p, key, preview.KindBinding, &p.Bindings, Binding{})
	case "original_vhost_name":
		return parseValue(p, key, &p.OriginalVHostName)
	case "metadata":
		return parseValue(p, key, &p.Metadata)
	case "limits":
		return parseValue(p, key, &p.Limits)
	case "rabbit_version", "rabbitmq_version":
		_ = json.Unmarshal(p.value(), &p.RabbitMQVersion) // anything but a string says nothing
		return nil
	case "product_name":
		_ = json.Unmarshal(p.value(), &p.ProductName) // likewise
		return nil
	case "lavinmq_version", "product_version", "explanation", "rabbitmq_definition_format", "original_cluster_name", "description", "default_queue_type":
		// These describe the exporter, or repeat the metadata.
	default:
		p.warnings = append(p.warnings, fmt.Sprintf("unknown section %.64q is ignored", key))
	}
	p.value()
	return nil
}

func parseValue[T any](p *parser, key string, into *T) error {
	start := p.next()
	if err := unmarshal(p.value(), into); err != nil {
		return p.faultAt(start, key+": "+err.Error())
	}
	return nil
}

func parseList[T any](p *parser, key, kind string, list *[]T, defaults T) error {
	if start := p.next(); p.text[start] != '[' {
		if string(p.value()) == "null" {
			return nil
		}
		return p.faultAt(start, key+" must be a list")
	}
	p.skipToken()
	for p.decoder.More() {
		start, item := p.next(), defaults
		raw := p.value()
		if raw[0] != '{' {
			return p.faultAt(start, "each of the "+key+" must be an object")
		}
		if err := unmarshal(raw, &item); err != nil {
			var names struct{ VHost, Name, User, Source string }
			_ = json.Unmarshal(raw, &names) // whichever of them can be read
			object := Object{Kind: kind, VHost: names.VHost, Name: names.Name + names.User + names.Source}
			p.problems = append(p.problems, Problem{Object: object, Reason: p.faultAt(start, err.Error()).Error()})
			continue
		}
		*list = append(*list, item)
	}
	p.skipToken()
	return nil
}

// next returns the offset of the value that comes next.
func (p *parser) next() int {
	return len(p.text) - len(bytes.TrimLeft(p.text[p.decoder.InputOffset():], " \t\r\n,:"))
}

func (p *parser) value() (raw json.RawMessage) {
	_ = p.decoder.Decode(&raw) // the syntax is checked
	return raw
}

func (p *parser) skipToken() { _, _ = p.decoder.Token() }

// faultAt takes offsets in rising order, so that many faults cost one pass.
func (p *parser) faultAt(offset int, reason string) *SyntaxError {
	for _, r := range string(p.text[p.counted:offset]) {
		p.column++
		if r == '\n' {
			p.line, p.column = p.line+1, 0
		}
	}
	p.counted = offset
	return &SyntaxError{Line: p.line + 1, Column: p.column + 1, Reason: reason}
}

// unmarshal is json.Unmarshal with errors that name no Go type and no value.
func unmarshal[T any](data []byte, into *T) error {
	if len(data) == 0 {
		return errors.New("value is missing")
	}
	err := json.Unmarshal(data, into)
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	field, wanted := "value", "an object"
	if mismatch.Field != "" {
		field = mismatch.Field
	}
	if mismatch.Type.Kind() == reflect.String {
		wanted = "a string"
	}
	return fmt.Errorf("%s must be %s", field, wanted)
}

// VHostNames returns the vhosts that a document declares. It leaves any fault for Import to report.
func VHostNames(data []byte) (names []string) {
	var p parser
	if p.parse(data) == nil {
		for _, v := range p.VHosts {
			names = append(names, v.Name)
		}
	}
	return names
}
