package router

import (
	"bytes"
	"strings"
)

// topicMatcher is a trie of binding patterns, one word to a level.
//
// It matches by moving the set of all nodes that fit the key so far one word
// at a time, without backtracking. A node is in the set at most once, so a key
// costs at most its words times the nodes that it touches, whatever the patterns.
type topicMatcher[Q, X comparable] struct {
	root   topicNode[Q, X]
	lastID uint64
}

type topicNode[Q, X comparable] struct {
	id         uint64
	words      shrinkingMap[string, *topicNode[Q, X]]
	star, hash *topicNode[Q, X]
	bindings   bindingList[Q, X] // whose patterns end here
}

// patternWords splits a pattern. The empty one has no words, not one empty word.
func patternWords(pattern string) []string {
	if pattern == "" {
		return nil
	}
	return strings.Split(pattern, ".")
}

func (n *topicNode[Q, X]) child(word string) *topicNode[Q, X] {
	switch word {
	case "*":
		return n.star
	case "#":
		return n.hash
	}
	return n.words.m[word]
}

// setChild removes the child if it is given nil.
func (n *topicNode[Q, X]) setChild(word string, child *topicNode[Q, X]) {
	switch {
	case word == "*":
		n.star = child
	case word == "#":
		n.hash = child
	case child == nil:
		n.words.delete(word)
	default:
		n.words.put(word, child)
	}
}

func (t *topicMatcher[Q, X]) add(b *binding[Q, X]) {
	n := &t.root
	for _, word := range patternWords(b.Key) {
		if n.child(word) == nil {
			t.lastID++
			n.setChild(word, &topicNode[Q, X]{id: t.lastID})
		}
		n = n.child(word)
	}
	n.bindings.add(b, ofMatcher)
}

func (t *topicMatcher[Q, X]) remove(b *binding[Q, X]) { t.root.remove(patternWords(b.Key), b) }

// remove takes out the binding and the nodes that only it needed, and reports whether n is one.
func (n *topicNode[Q, X]) remove(words []string, b *binding[Q, X]) (unused bool) {
	if len(words) == 0 {
		n.bindings.remove(b, ofMatcher)
	} else if n.child(words[0]).remove(words[1:], b) {
		n.setChild(words[0], nil)
	}
	return len(n.bindings) == 0 && len(n.words.m) == 0 && n.star == nil && n.hash == nil
}

// topicScratch is the set of nodes that fit a key so far.
type topicScratch[Q, X comparable] struct {
	// A "#" node takes any number of words, so it fits from when it is entered
	// to the end of the key. It is also the only kind that can be entered twice
	// for one word, since any other is entered from its one parent.
	hashes  []*topicNode[Q, X]
	entered idSet // of hashes
	// The other nodes fit for one word.
	current, previous []*topicNode[Q, X]
}

func (t *topicMatcher[Q, X]) match(m Message, w *walk[Q, X]) {
	s := &w.topic
	for i := range m.keyCount() {
		s.entered.reset()
		s.enter(&t.root)
		if key := m.key(i); len(key) > 0 {
			for word := range bytes.SplitSeq(key, []byte{'.'}) {
				s.advance(word)
			}
		}
		s.current, s.hashes = followTopics(s.current, w), followTopics(s.hashes, w)
	}
}

// followTopics follows the nodes' bindings and returns the slice emptied.
func followTopics[Q, X comparable](nodes []*topicNode[Q, X], w *walk[Q, X]) []*topicNode[Q, X] {
	for i, n := range nodes {
		w.follow(n.bindings)
		nodes[i] = nil
	}
	return nodes[:0]
}

func (s *topicScratch[Q, X]) advance(word []byte) {
	s.previous, s.current = s.current, s.previous[:0]
	hashes := s.hashes // those entered below start with the next word
	for i, n := range s.previous {
		s.step(n, word)
		s.previous[i] = nil
	}
	for _, n := range hashes {
		s.step(n, word)
	}
}

func (s *topicScratch[Q, X]) step(n *topicNode[Q, X], word []byte) {
	if child := n.words.m[string(word)]; child != nil {
		s.enter(child)
	}
	if n.star != nil {
		s.enter(n.star)
	}
}

// enter adds a node, and the run of "#" nodes below it, which need no word.
func (s *topicScratch[Q, X]) enter(n *topicNode[Q, X]) {
	s.current = append(s.current, n)
	for n = n.hash; n != nil && s.entered.add(n.id); n = n.hash {
		s.hashes = append(s.hashes, n)
	}
}
