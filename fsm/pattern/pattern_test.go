package pattern

import (
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		source, name string
		want         bool
	}{
		{`^(?!amq\.).*`, "orders", true},
		{`^(?!amq\.).*`, "amq.gen-1", false},
		{`der`, "orders", true},
		{`(?<=\.)eu$`, "orders.eu", true},
		{`^(?P<n>[[:alpha:]]+)\d$`, "abc1", true},
		{`(?i)^MÜNCHEN/東京$`, "münchen/東京", true},
		{`^orders$`, "orders\n", false},
		{"^" + Quote("a.b+(c") + "$", "a.b+(c", true},
		{Quote("a.b"), "axb", false},
		// Without the time limit this one would never end.
		{`^(?:(a+)+\1?)+$`, strings.Repeat("a", 200) + "b", false},
	} {
		p, err := Compile(c.source)
		if err != nil {
			t.Fatal(err)
		}
		if got := p.Match(c.name); got != c.want {
			t.Errorf("%s on %q: got %v", c.source, c.name, got)
		}
	}
}

func TestBadPatternsAreRefused(t *testing.T) {
	for _, source := range []string{"(", "[a", "*", strings.Repeat("a", MaxBytes+1)} {
		if _, err := Compile(source); err == nil {
			t.Errorf("%.20q compiled", source)
		}
	}
}
