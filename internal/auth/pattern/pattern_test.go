package pattern

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/dlclark/regexp2/v2"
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

// The answers are those of re:run in Erlang/OTP 27, which RabbitMQ 4.2 uses.
func TestMeaningIsRabbitMQs(t *testing.T) {
	for _, test := range []struct {
		expr, matched, unmatched string
		linear                   bool
	}{
		{`^(\w+\.?)+-dlq$`, "a.b-dlq\n", "a-dlq\n\n", true},
		{`^(a$|b).*`, "a\n", "ab", true},
		{`^(\w+(\.|$))+$`, "a.b\n", "a\nb", true},
		{`a\Z`, "a\n", "a\nb", true},
		{`a\z`, "a", "a\n", true},
		{`a$\n`, "a\n", "a", false},
		{`^(?!b)a$`, "a\n", "a\nb", false},
		{`[$]\$`, "$$", "$", true},
		{`^\xff$`, "\xff", "\xfe", true},
		{"^\xff(?!b)", "\xff", "\xfe", false},
		{`^é.$`, "é!", "éé", true},
		{`^\s$`, "\v", "\xa0", true},
		{`^[^\S]$`, "\v", "a", true},
		{`^\v$`, "\n", " ", true},
		{`^\w$`, "\xe4", "\xd7", true},
		{`^[\w-.]+$`, "a-.", "a/", true},
		{`^[][:alpha:][]+$`, "]\xe4[", "1", true},
		{`a\b`, "a.", "a\xe4", false},
		{`^\101\0$`, "A\x00", "A0", true},
		{`^(a)\1$`, "aa", "a\x01", false},
		{`^(a)\12$`, "a\n", "aa2", true},
		{`^(a)(b)(c)(d)(e)(f)(g)(h)(i)(j)\10$`, "abcdefghijj", "abcdefghij\x08", false},
		{`^a{02}$`, "aa", "a{02}", false},
		{`^\Q[a$\E(?#[)$`, "[a$", "a", true},
		{`^a{1001}$`, strings.Repeat("a", 1001), "a", false},
	} {
		re, _ := compileLinear(test.expr)
		require.Equal(t, test.linear, re != nil, test.expr)
		p, err := Compile(test.expr)
		require.NoError(t, err, test.expr)
		for name, want := range map[string]bool{test.matched: true, test.unmatched: false} {
			got, err := p.Match(name)
			require.NoError(t, err, test.expr)
			require.Equal(t, want, got, "%q on %q", test.expr, name)
		}
	}
}

func TestHugeProgramsAreBounded(t *testing.T) {
	re, _ := compileLinear(strings.Repeat("a{1000}", 200))
	require.Nil(t, re)
	p, err := Compile(strings.Repeat("[ab]{0,1000}", 60) + "c")
	require.NoError(t, err)
	require.False(t, p.compiled.alwaysFast)
}

func TestSlowPatternIsDisabled(t *testing.T) {
	p, err := Compile(`^(a|aa|a(?=a))+\1$`)
	require.NoError(t, err)
	for _, name := range []string{strings.Repeat("a", 200) + "!", "aa"} {
		ok, err := p.Match(name)
		require.ErrorIs(t, err, ErrTooSlow)
		require.False(t, ok)
	}
}

func TestPauseDisablesNothing(t *testing.T) {
	pauses := 3
	p := Pattern{&compiled{match: func(string) (bool, error) {
		time.Sleep(2 * cpuLimit)
		if pauses == 0 {
			return true, nil
		}
		pauses--
		return false, regexp2.ErrMatchTimeout
	}}}
	ok, err := p.Match("name")
	require.NoError(t, err)
	require.True(t, ok)
}

func TestOrdinaryPatternsPassTheProbe(t *testing.T) {
	for _, expr := range []string{``, `^(\w+\.?)+-dlq$`, `^(?!amq\.).*`, `(?<!\.dlq)$`, `^(?!.*\.retry$)(?=orders\.).*\bdlq`} {
		p, err := Compile(expr)
		require.NoError(t, err)
		require.NoError(t, p.Probe(nil), expr)
	}
}

// FuzzEnginesAgree checks the rewriting of $, and whatever else only one engine sees.
func FuzzEnginesAgree(f *testing.F) {
	f.Add(`^(a$|b)+\n?$`, "ba\n")
	f.Add(`[^\W\d]\s*\Z`, "\xe4\v\n")
	f.Fuzz(func(t *testing.T, expr, name string) {
		linear, _ := compileLinear(expr)
		// The engines differ in flags, Unicode classes and repeated repetition.
		if linear == nil || regexp.MustCompile(`\(\?|\\[pP]|[*+?}].?[*+?{]`).MatchString(expr) {
			return
		}
		backtracking, err := compileBacktracking(expr)
		if err != nil {
			return
		}
		if want, err := backtracking.MatchString(asLatin1(name)); err == nil {
			require.Equal(t, want, linear.MatchString(asLatin1(name)))
		}
	})
}
