package policy

import "strings"

// Expected words the advice that follows a refused value: "expected a, b or c". It takes at least two choices.
func Expected[T ~string](choices ...T) string {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	last := len(words) - 1
	return "expected " + strings.Join(words[:last], ", ") + " or " + words[last]
}
