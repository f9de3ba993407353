package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// maxScriptBytes bounds rabbitmq-env.conf, and with it the depth of the parser's recursion.
const maxScriptBytes = 64 << 10

var errNeedsShell = errors.New("expected NAME=value; shell commands are not run, so write their result here")

// parseAssignments reads rabbitmq-env.conf. RabbitMQ has a shell run that file. Here
// nothing is run, so a statement that is more than assignments is an error.
func (v *variables) parseAssignments(name string, data []byte, rep *report) {
	at := func(pos syntax.Pos) Setting { return Setting{Origin: fmt.Sprintf("%s:%d", name, max(pos.Line(), 1))} }
	if len(data) > maxScriptBytes {
		rep.fail(Setting{Origin: name}, fmt.Sprintf("the file is larger than %d KiB", maxScriptBytes>>10))
		return
	}
	// The parser refuses other encodings even in a comment.
	text := strings.ToValidUTF8(lineEndings.Replace(decode(data)), string(utf8.RuneError))
	script, err := syntax.NewParser().Parse(strings.NewReader(strings.ReplaceAll(text, "\ufeff", "")), "")
	if err != nil {
		mistake, _ := errors.AsType[syntax.ParseError](err) // its text may quote a secret
		rep.fail(at(mistake.Pos), "expected NAME=value, with each quote and bracket closed")
		return
	}
	v.assigned = map[string]Setting{}
	sh := shell{variables: v, room: maxTotalBytes}
	for _, statement := range script.Stmts {
		assignments, err := assignmentsIn(statement)
		rep.check(at(statement.Pos()), err)
		for _, a := range assignments {
			s := at(a.Pos())
			s.Key = a.Name.Value
			s.Value, err = sh.expand(a.Value)
			if rep.check(s, err) {
				v.assigned[s.Key] = s
			}
		}
	}
}

// assignmentsIn accepts NAME=value and export, each with any number of names.
func assignmentsIn(statement *syntax.Stmt) (assignments []*syntax.Assign, err error) {
	var all []*syntax.Assign
	switch command := statement.Cmd.(type) {
	case *syntax.CallExpr:
		if len(command.Args) == 0 {
			all = command.Assigns
		}
	case *syntax.DeclClause:
		if command.Variant.Value == "export" {
			all = command.Args
		}
	}
	if len(all) == 0 || statement.Background || len(statement.Redirs) > 0 {
		return nil, errNeedsShell
	}
	for _, a := range all {
		switch {
		case a.Name == nil || a.Append || a.Index != nil || a.Array != nil:
			return nil, errNeedsShell
		case !a.Naked:
			assignments = append(assignments, a)
		}
	}
	return assignments, nil
}

// shell works out the values of assignments.
type shell struct {
	*variables
	// room is how many more bytes variables may stand for.
	room int
}

func (sh *shell) lookUp(name string) string {
	value := cmp.Or(sh.assigned[name].Value, sh.getenv(name))
	if name == "HOSTNAME" && value == "" { // which shells set and do not export
		value, _ = os.Hostname()
	}
	sh.room -= len(value)
	if sh.room < 0 {
		return ""
	}
	return value
}

func (sh *shell) expand(word *syntax.Word) (string, error) {
	if word == nil {
		return "", nil
	}
	for node := range syntax.Preorder(word) {
		if !isQuoteOrVariable(node) {
			return "", errNeedsShell
		}
	}
	value, err := expand.Literal(&expand.Config{Env: expand.FuncEnviron(sh.lookUp)}, word)
	switch {
	case err != nil || sh.room < 0:
		return "", errNeedsShell
	case strings.ContainsRune(value, utf8.RuneError):
		return "", errNotUTF8
	}
	return value, nil
}

// isQuoteOrVariable admits POSIX's forms of ${NAME}, of which ## is the parser's last.
// It leaves out Bash's, since the result of ${NAME/old/new} has no bound.
func isQuoteOrVariable(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		return true
	case *syntax.ParamExp:
		return node.Repl == nil && node.Index == nil && node.Slice == nil && !node.Excl &&
			(node.Exp == nil || node.Exp.Op <= syntax.RemLargePrefix)
	}
	return false
}
