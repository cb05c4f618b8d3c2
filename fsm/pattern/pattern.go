// Package pattern matches the regular expressions of policies and permissions.
// They are written for PCRE, so they may backtrack and need a time limit. That
// limit depends on the clock: a machine's Apply must never match a pattern.
package pattern

import (
	"errors"
	"fmt"
	"time"

	"github.com/dlclark/regexp2/v2"
	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// MaxBytes is the length of the longest pattern.
	MaxBytes = 32 << 10

	matchTimeout   = 100 * time.Millisecond
	cachedPatterns = 1024
)

var compiled, _ = lru.New[string, *Pattern](cachedPatterns) // fails only for a size below 1

// Pattern is an unanchored regular expression, safe for concurrent use.
type Pattern struct {
	expression *regexp2.Regexp
}

// Compile parses a pattern, or returns it from a cache.
func Compile(source string) (*Pattern, error) {
	if p, ok := compiled.Get(source); ok {
		return p, nil
	}
	if len(source) > MaxBytes {
		return nil, fmt.Errorf("the pattern is longer than %d bytes", MaxBytes)
	}
	// The RE2 option adds what PCRE has too: [[:alpha:]] and (?P<name>...).
	expression, err := regexp2.Compile(source, regexp2.RE2)
	if err != nil {
		return nil, err
	}
	expression.MatchTimeout = matchTimeout
	p := &Pattern{expression}
	compiled.Add(source, p)
	return p, nil
}

// Match reports whether the pattern occurs in s. A search that runs out of time
// has found nothing.
func (p *Pattern) Match(s string) bool {
	found, err := p.expression.MatchString(s)
	if errors.Is(err, regexp2.ErrMatchTimeout) {
		// A stalled process looks like a slow pattern, but not twice in a row.
		found, err = p.expression.MatchString(s)
	}
	return found && err == nil
}

// Quote returns a pattern that matches s literally.
func Quote(s string) string { return regexp2.Escape(s) }
