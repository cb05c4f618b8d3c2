package routing

import (
	"bytes"
	"strings"
	"sync"
)

const (
	oneWord  = "*"
	anyWords = "#"
)

// topic is a trie of patterns, one level for each word.
type topic[T comparable] struct {
	root topicNode[T]
	// seenSets recycles the sets of topicWalk.seen.
	seenSets sync.Pool
}

type topicNode[T comparable] struct {
	literals map[string]*topicNode[T]
	one, any *topicNode[T]
	targets  bag[T]
}

func (n *topicNode[T]) child(word string) *topicNode[T] {
	switch word {
	case oneWord:
		return n.one
	case anyWords:
		return n.any
	}
	return n.literals[word]
}

// setChild removes the child if it is given nil.
func (n *topicNode[T]) setChild(word string, child *topicNode[T]) {
	switch {
	case word == oneWord:
		n.one = child
	case word == anyWords:
		n.any = child
	case child == nil:
		delete(n.literals, word)
	case n.literals == nil:
		n.literals = map[string]*topicNode[T]{word: child}
	default:
		n.literals[word] = child
	}
}

func (n *topicNode[T]) empty() bool {
	return len(n.literals) == 0 && n.one == nil && n.any == nil && len(n.targets.items) == 0
}

// words splits a pattern. The empty one has no words, but empty words count.
func words(pattern string) []string {
	if pattern == "" {
		return nil
	}
	return strings.Split(pattern, ".")
}

func (t *topic[T]) Add(b Binding[T]) {
	n := &t.root
	for _, word := range words(b.Key) {
		if n.child(word) == nil {
			n.setChild(word, new(topicNode[T]))
		}
		n = n.child(word)
	}
	n.targets.add(b.Target)
}

func (t *topic[T]) Remove(b Binding[T]) { t.root.remove(words(b.Key), b.Target) }

func (n *topicNode[T]) remove(words []string, target T) {
	if len(words) == 0 {
		n.targets.remove(target)
	} else if child := n.child(words[0]); child != nil {
		if child.remove(words[1:], target); child.empty() {
			n.setChild(words[0], nil)
		}
	}
}

func (t *topic[T]) Match(key []byte, _ Content, out []T) []T {
	w := topicWalk[T]{topic: t, key: key, out: out}
	start := 0
	if len(key) == 0 {
		start = 1 // past the end: no words
	}
	w.visit(&t.root, start, false)
	if w.seen != nil {
		clear(w.seen)
		t.seenSets.Put(w.seen)
	}
	return w.out
}

// topicWalk is one search of the trie. A position is the offset of a word in
// the key, or len(key)+1 after the last.
type topicWalk[T comparable] struct {
	topic *topic[T]
	key   []byte
	out   []T
	// seen holds the # nodes already entered from below another #. The first
	// entry is at the earliest position and covers all later ones, so skipping
	// the others bounds the walk by nodes times words.
	seen map[*topicNode[T]]struct{}
}

// wordEnd returns where the word at pos ends; the next begins one further.
func (w *topicWalk[T]) wordEnd(pos int) int {
	if i := bytes.IndexByte(w.key[pos:], '.'); i >= 0 {
		return pos + i
	}
	return len(w.key)
}

// visit matches the words from pos on against what lies below n.
func (w *topicWalk[T]) visit(n *topicNode[T], pos int, belowAny bool) {
	for n != nil {
		if n.any != nil && (!belowAny || w.firstEntry(n.any)) {
			w.visitAny(n.any, pos)
		}
		if pos > len(w.key) {
			w.out = append(w.out, n.targets.items...)
			return
		}
		end := w.wordEnd(pos)
		if n.one != nil {
			w.visit(n.one, end+1, belowAny)
		}
		n, pos = n.literals[string(w.key[pos:end])], end+1
	}
}

// visitAny lets the # at n stand for each number of words in turn.
func (w *topicWalk[T]) visitAny(n *topicNode[T], pos int) {
	if len(n.literals) > 0 || n.one != nil || n.any != nil {
		for ; pos <= len(w.key); pos = w.wordEnd(pos) + 1 {
			w.visit(n, pos, true)
		}
	}
	w.visit(n, len(w.key)+1, true)
}

func (w *topicWalk[T]) firstEntry(n *topicNode[T]) bool {
	if w.seen == nil {
		if w.seen, _ = w.topic.seenSets.Get().(map[*topicNode[T]]struct{}); w.seen == nil {
			w.seen = map[*topicNode[T]]struct{}{}
		}
	}
	before := len(w.seen)
	w.seen[n] = struct{}{}
	return len(w.seen) > before
}
