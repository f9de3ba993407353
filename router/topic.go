package router

import (
	"slices"
	"strings"
)

// topicMatcher is a trie of binding patterns, one word to a level.
//
// A pattern has nodes only up to the first plain word at which it parts from all
// others. That node is a tail, and a key that reaches it is compared with the
// pattern itself. So a binding takes about one node, however long its pattern is.
type topicMatcher[Q, X comparable] struct {
	root   topicNode[Q, X]
	lastID uint64
}

type topicNode[Q, X comparable] struct {
	id       uint64
	children *topicChildren[Q, X] // nil if there are none
	// bindings all have one pattern, which ends here unless this is a tail.
	bindings bindingList[Q, X]
	isTail   bool
}

// fewWords is how many children are searched in turn. A map for so few would take several times the memory.
const fewWords = 4

type topicChildren[Q, X comparable] struct {
	star, hash *topicNode[Q, X]
	// Those of plain words are all in few, or all in many.
	few  []topicWord[Q, X]
	many shrinkingMap[string, *topicNode[Q, X]]
}

type topicWord[Q, X comparable] struct {
	word string
	node *topicNode[Q, X]
}

// patternWords splits a pattern. The empty one has no words, not one empty word.
func patternWords(pattern string) []string {
	if pattern == "" {
		return nil
	}
	return strings.Split(pattern, ".")
}

func (n *topicNode[Q, X]) child(word string) *topicNode[Q, X] {
	switch {
	case n.children == nil:
		return nil
	case word == "*":
		return n.children.star
	case word == "#":
		return n.children.hash
	}
	return n.children.ofWord([]byte(word))
}

func (c *topicChildren[Q, X]) ofWord(word []byte) *topicNode[Q, X] {
	if c.many.m != nil {
		return c.many.m[string(word)]
	}
	for i := range c.few {
		if c.few[i].word == string(word) {
			return c.few[i].node
		}
	}
	return nil
}

func (n *topicNode[Q, X]) addChild(word string, child *topicNode[Q, X]) {
	if n.children == nil {
		n.children = new(topicChildren[Q, X])
	}
	switch c := n.children; {
	case word == "*":
		c.star = child
	case word == "#":
		c.hash = child
	case c.many.m == nil && len(c.few) < fewWords:
		c.few = append(c.few, topicWord[Q, X]{word, child})
	default:
		for _, w := range c.few {
			c.many.put(w.word, w.node)
		}
		c.many.put(word, child)
		c.few = nil
	}
}

func (n *topicNode[Q, X]) removeChild(word string) {
	c := n.children
	switch {
	case word == "*":
		c.star = nil
	case word == "#":
		c.hash = nil
	case c.many.m == nil:
		c.few = slices.DeleteFunc(c.few, func(w topicWord[Q, X]) bool { return w.word == word })
	default:
		c.many.delete(word)
	}
	if c.star == nil && c.hash == nil && len(c.few) == 0 && c.many.m == nil {
		n.children = nil
	}
}

func (t *topicMatcher[Q, X]) add(b *binding[Q, X]) {
	t.nodeFor(b.key, &t.root, 0).bindings.add(b, ofMatcher)
}

// nodeFor finds or makes the node for a pattern's bindings, below that of its first depth words.
func (t *topicMatcher[Q, X]) nodeFor(pattern string, n *topicNode[Q, X], depth int) *topicNode[Q, X] {
	for words := patternWords(pattern); depth < len(words) && !n.isTail; depth++ {
		word := words[depth]
		child := n.child(word)
		if child == nil {
			t.lastID++
			child = &topicNode[Q, X]{id: t.lastID, isTail: word != "*" && word != "#" && depth+1 < len(words)}
			n.addChild(word, child)
		} else if child.isTail && child.bindings[0].key != pattern {
			// The tail's pattern has company up to here now, so it moves down.
			moved := child.bindings
			child.bindings, child.isTail = nil, false
			t.nodeFor(moved[0].key, child, depth+1).bindings = moved
		}
		n = child
	}
	return n
}

func (t *topicMatcher[Q, X]) remove(b *binding[Q, X]) { t.root.remove(patternWords(b.key), b) }

// remove takes out the binding and the nodes that only it needed, and reports whether n is one.
func (n *topicNode[Q, X]) remove(words []string, b *binding[Q, X]) (unused bool) {
	if len(words) == 0 || n.isTail {
		n.bindings.remove(b, ofMatcher)
	} else if n.child(words[0]).remove(words[1:], b) {
		n.removeChild(words[0])
	}
	return len(n.bindings) == 0 && n.children == nil
}
