package pattern

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMatch(t *testing.T) {
	for _, test := range []struct {
		expr, name string
		want       bool
	}{
		{"", "anything", true},
		{".*", "", true},
		{"der", "orders", true},
		{"^der", "orders", false},
		{`^(?!amq\.).*`, "orders", true},
		{`^(?!amq\.).*`, "amq.gen-1", false},
		{`(?<!\.dlq)$`, "orders.dlq", false},
		{`^[[:alpha:]]+$`, "orders", true},
		{`^(?P<kind>a|b)-`, "b-1", true},
		{"^" + Quote("a.b (c)") + "$", "a.b (c)", true},
		{"^" + Quote("a.b") + "$", "axb", false},
	} {
		p, err := Compile(test.expr)
		require.NoError(t, err, test.expr)
		got, err := p.Match(test.name)
		require.NoError(t, err, test.expr)
		require.Equal(t, test.want, got, "%q on %q", test.expr, test.name)
	}
}

func TestBadPatternsAreRefused(t *testing.T) {
	for _, expr := range []string{"(", "*", "[a", strings.Repeat("a", MaxLength+1)} {
		_, err := Compile(expr)
		require.Error(t, err, "%.20s", expr)
	}
}

func TestBacktrackingRunsOutOfTime(t *testing.T) {
	p, err := Compile(`^(a|aa|a(?=a))+\1$`)
	require.NoError(t, err)
	ok, err := p.Match(strings.Repeat("a", 200) + "!")
	require.Error(t, err)
	require.False(t, ok)
}
