package pattern

import (
	"regexp"
	"regexp/syntax"
	"slices"
)

// Go's regexp takes up to one step for each instruction and byte of the name.
const (
	// smallProgram is the most instructions that cannot be slow.
	smallProgram = 2000
	// maxProgram bounds the memory of a pattern, which counted repetition multiplies.
	maxProgram = 2 * MaxLength
)

var (
	// paddedCount, as in a{02}, is a repetition to PCRE and plain text to Go.
	paddedCount = regexp.MustCompile(`\{(\d+,)?0\d`)
	// longNumber, as in \12, is octal to Go. To PCRE it refers to a group, if there are that many.
	longNumber = regexp.MustCompile(`\\[1-9]\d`)
)

// compileLinear returns expr for Go's regexp, and about how many instructions it
// has. It returns nil if that engine cannot give it the meaning that PCRE does.
func compileLinear(expr string) (*regexp.Regexp, int) {
	tree, err := syntax.Parse(translate(expr, "$"), syntax.Perl)
	if err != nil || paddedCount.MatchString(expr) || tree.MaxCap() >= 10 && longNumber.MatchString(expr) {
		return nil, 0
	}
	size := programSize(tree)
	if size > maxProgram || !rewriteDollars(tree, true) {
		return nil, 0
	}
	re, err := regexp.Compile(tree.String())
	if err != nil {
		return nil, 0
	}
	return re, size
}

func programSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += programSize(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(re.Min, re.Max, 1)
	}
	return size
}

// rewriteDollars lets each $ match before a final newline too, by turning it into
// \n?\z. That consumes the newline, where PCRE only looks at it, which comes to the
// same only if the match can end there. isLast tells whether it can end after re.
// The result is false if some $ is not so placed.
func rewriteDollars(re *syntax.Regexp, isLast bool) bool {
	if isDollar(re) {
		newline := &syntax.Regexp{Op: syntax.OpLiteral, Rune: []rune{'\n'}}
		*re = syntax.Regexp{Op: syntax.OpConcat, Sub: []*syntax.Regexp{
			{Op: syntax.OpQuest, Sub: []*syntax.Regexp{newline}}, {Op: syntax.OpEndText},
		}}
		return isLast
	}
	if re.Op == syntax.OpRepeat && re.Min > 1 {
		isLast = false
	}
	for _, sub := range slices.Backward(re.Sub) {
		needsMore := re.Op == syntax.OpConcat && !isDollar(sub) && !isOptional(sub)
		if !rewriteDollars(sub, isLast) {
			return false
		}
		isLast = isLast && !needsMore
	}
	return true
}

func isDollar(re *syntax.Regexp) bool {
	return re.Op == syntax.OpEndText && re.Flags&syntax.WasDollar != 0
}

func isOptional(re *syntax.Regexp) bool {
	return re.Op == syntax.OpStar || re.Op == syntax.OpQuest || re.Op == syntax.OpRepeat && re.Min == 0
}
