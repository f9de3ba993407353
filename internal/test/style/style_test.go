// Package style_test checks the rules of style that no linter has.
package style_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A reviewer reads "if" as a question, and misses a step that hides before the semicolon.
func TestInitClausesOnlyDeclareWhatIsTested(t *testing.T) {
	root, files := os.DirFS("../../.."), 0
	require.NoError(t, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
			return fs.SkipDir
		case path == "bin": // make released unpacks the last release's source there
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go"):
			return nil
		}
		source, err := fs.ReadFile(root, path)
		require.NoError(t, err)
		for _, line := range hiddenSteps(t, string(source)) {
			t.Errorf("%s:%d: give the init clause a line of its own", path, line)
		}
		files++
		return nil
	}))
	require.Greater(t, files, 100)
}

func TestHiddenStepsAreFound(t *testing.T) {
	for statement, found := range map[string]int{
		"if x.Store(true); y {}":              1,
		"if a = f(); a {}":                    1,
		"if n++; n > 1 {}":                    1,
		"if a := f(); b { g(a) }":             1,
		"if a {} else if b = f(); b {}":       1,
		"switch a = f(); a {}":                1,
		"switch f(); a.(type) {}":             1,
		"if a, b := f(); b { g(a) }":          0,
		"if a := f(); b {} else if a {}":      0,
		"switch a := f(); { case a: }":        0,
		"switch a := f(); b := a.(type) {\n}": 0,
	} {
		require.Len(t, hiddenSteps(t, "package p; func _() { "+statement+" }"), found, statement)
	}
}

// hiddenSteps returns the lines of the init clauses that declare nothing that their statement tests.
func hiddenSteps(t *testing.T, source string) (lines []int) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, "", source, parser.SkipObjectResolution)
	require.NoError(t, err)
	for node := range ast.Preorder(file) {
		if clause, tested := initClause(node); clause != nil && !declaresAny(clause, tested) {
			lines = append(lines, positions.Position(clause.Pos()).Line)
		}
	}
	return lines
}

func initClause(node ast.Node) (clause ast.Stmt, tested []ast.Node) {
	switch s := node.(type) {
	case *ast.IfStmt:
		for branch := s; branch != nil; branch, _ = branch.Else.(*ast.IfStmt) {
			tested = append(tested, branch.Cond)
		}
		return s.Init, tested
	case *ast.TypeSwitchStmt:
		return s.Init, []ast.Node{s.Assign}
	case *ast.SwitchStmt:
		if s.Tag != nil {
			tested = append(tested, s.Tag)
		}
		for _, branch := range s.Body.List {
			for _, value := range branch.(*ast.CaseClause).List {
				tested = append(tested, value)
			}
		}
		return s.Init, tested
	}
	return nil, nil
}

func declaresAny(clause ast.Stmt, tested []ast.Node) bool {
	declaration, ok := clause.(*ast.AssignStmt)
	if !ok || declaration.Tok != token.DEFINE {
		return false
	}
	for _, test := range tested {
		for node := range ast.Preorder(test) {
			name, ok := node.(*ast.Ident)
			if ok && slices.ContainsFunc(declaration.Lhs, func(e ast.Expr) bool { return e.(*ast.Ident).Name == name.Name }) {
				return true
			}
		}
	}
	return false
}
