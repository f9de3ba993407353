package router

import "bytes"

// topicScratch is the set of nodes that fit a key so far.
type topicScratch[Q, X comparable] struct {
	// A "#" node takes any number of words, so it fits from when it is entered
	// to the end of the key. It is also the only kind that can be entered twice
	// for one word, since any other is entered from its one parent.
	hashes  []*topicNode[Q, X]
	entered idSet // of hashes and tails
	// The other nodes fit for one word.
	current, previous []*topicNode[Q, X]
	// tails have been reached, and may or may not fit the whole key.
	tails []*topicNode[Q, X]
}

// match moves the set of all nodes that fit the key so far one word at a time,
// without backtracking. A node is in the set at most once and a tail is tried once,
// so a key costs at most its words times those of the patterns that it touches.
func (t *topicMatcher[Q, X]) match(m Message, w *walk[Q, X]) {
	s := &w.topic
	for i := range m.keyCount() {
		s.entered.reset()
		s.enter(&t.root)
		key := m.key(i)
		if len(key) > 0 {
			for word := range bytes.SplitSeq(key, []byte{'.'}) {
				s.advance(word)
			}
		}
		s.current, s.hashes = followTopics(s.current, w), followTopics(s.hashes, w)
		for j, tail := range s.tails {
			if fits(tail.bindings[0].key, key) {
				w.follow(tail.bindings)
			}
			s.tails[j] = nil
		}
		s.tails = s.tails[:0]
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
	c := n.children
	if c == nil {
		return
	}
	switch child := c.ofWord(word); {
	case child == nil:
	case !child.isTail:
		s.enter(child)
	case len(s.hashes) == 0 || s.entered.add(child.id): // only below a "#" can it be reached twice
		s.tails = append(s.tails, child)
	}
	if c.star != nil {
		s.enter(c.star)
	}
}

// enter adds a node, and the run of "#" nodes below it, which need no word.
func (s *topicScratch[Q, X]) enter(n *topicNode[Q, X]) {
	s.current = append(s.current, n)
	for n.children != nil && n.children.hash != nil && s.entered.add(n.children.hash.id) {
		n = n.children.hash
		s.hashes = append(s.hashes, n)
	}
}

// fits tells whether a pattern matches a key, neither of them empty. On a mismatch the
// latest "#" takes one more word. An earlier one never has to, as this one can take the same.
func fits(pattern string, key []byte) bool {
	// These are the offsets of words. One that is over the length is past the last word.
	p, k := 0, 0
	afterHash, hashTook := -1, 0
	for {
		hasBoth := p <= len(pattern) && k <= len(key)
		switch {
		case isWildcard(pattern, p, '#'):
			p += 2
			if p > len(pattern) {
				return true
			}
			afterHash, hashTook = p, k
			continue
		case p > len(pattern) && k > len(key):
			return true
		case hasBoth && isWildcard(pattern, p, '*'):
			p, k = p+2, nextWord(key, k)
			continue
		case hasBoth:
			if n, same := sameWord(pattern[p:], key[k:]); same {
				p, k = p+n+1, k+n+1
				continue
			}
		}
		if afterHash < 0 || hashTook > len(key) {
			return false
		}
		hashTook = nextWord(key, hashTook)
		p, k = afterHash, hashTook
	}
}

func isWildcard(pattern string, at int, wildcard byte) bool {
	return at < len(pattern) && pattern[at] == wildcard && (at+1 == len(pattern) || pattern[at+1] == '.')
}

func nextWord(key []byte, at int) int {
	for at < len(key) && key[at] != '.' {
		at++
	}
	return at + 1
}

// sameWord tells whether both begin with the same word, and then its length.
func sameWord(pattern string, key []byte) (n int, same bool) {
	for n < len(pattern) && n < len(key) && pattern[n] == key[n] && key[n] != '.' {
		n++
	}
	return n, (n == len(pattern) || pattern[n] == '.') && (n == len(key) || key[n] == '.')
}
