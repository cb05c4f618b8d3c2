package routing

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/warrenmq/warren/proto/metapb"
)

type fields map[string]*metapb.Value

func (f fields) Headers() *metapb.Table {
	table := new(metapb.Table)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		table.Fields = append(table.Fields, &metapb.Field{Name: []byte(name), Value: f[name]})
	}
	return table
}

func (f fields) Property(name string) []byte { return f["property "+name].GetText() }

func text(s string) *metapb.Value      { return &metapb.Value{Kind: &metapb.Value_Text{Text: []byte(s)}} }
func integer(n int64) *metapb.Value    { return &metapb.Value{Kind: &metapb.Value_Integer{Integer: n}} }
func fraction(f float64) *metapb.Value { return &metapb.Value{Kind: &metapb.Value_Real{Real: f}} }

func list(items ...*metapb.Value) *metapb.Value {
	return &metapb.Value{Kind: &metapb.Value_List{List: &metapb.List{Values: items}}}
}

func bind(key string, arguments fields, target int) Binding[int] {
	return Binding[int]{Key: key, Arguments: arguments.Headers(), Target: target, TargetName: strconv.Itoa(target)}
}

func matcher(t testing.TB, kind string, arguments fields, bindings ...Binding[int]) Matcher[int] {
	t.Helper()
	m, err := New[int](kind, arguments.Headers())
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range bindings {
		m.Add(b)
	}
	return m
}

func distinct(targets []int) []int { return slices.Compact(slices.Sorted(slices.Values(targets))) }

func TestTopicPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern, key string
		want         bool
	}{
		{"#", "", true}, {"*", "", false}, {"", "", true}, {"", ".", false}, {"*.*", ".", true}, {"a.*.b", "a..b", true},
		{"a.*.c.#", "a.b.c", true}, {"a.*", "a.b.c", false}, {"a.*", "a.", true}, {"a.*", "a", false},
		{"a*", "ab", false}, {"a*", "a*", true}, {"a.#b", "a.b", false}, {"a", "#", false}, {"#.#", "", true}, {"#.a.#.b", "a.b.a", false},
	} {
		if got := matcher(t, Topic, nil, bind(c.pattern, nil, 1)).Match([]byte(c.key), nil, nil); (len(got) > 0) != c.want {
			t.Errorf("pattern %q, key %q: got %v", c.pattern, c.key, got)
		}
	}
}

// Trying each way to share 127 words among 64 wildcards would never end.
func TestManyWildcardsAreNotExponential(t *testing.T) {
	m := matcher(t, Topic, nil,
		bind(strings.Repeat("#.a.", 63)+"b", nil, 1), bind(strings.Repeat("#.", 127)+"b", nil, 2), bind(strings.Repeat("#.*.", 63)+"#", nil, 3))
	if got := m.Match([]byte(strings.Repeat("a.", 126)+"a"), nil, nil); !slices.Equal(got, []int{3}) {
		t.Fatalf("got %v", got)
	}
}

func TestHeaderRules(t *testing.T) {
	void, binary := &metapb.Value{}, &metapb.Value{Kind: &metapb.Value_Binary{Binary: []byte("v")}}
	for name, c := range map[string]struct {
		binding, message fields
		want             bool
	}{
		"all of nothing":     {nil, nil, true},
		"any of nothing":     {fields{"x-match": text("any")}, fields{"a": void}, false},
		"all by default":     {fields{"a": integer(1), "b": integer(2)}, fields{"a": integer(1)}, false},
		"void is presence":   {fields{"a": void}, fields{"a": integer(1)}, true},
		"void is no value":   {fields{"a": integer(0)}, fields{"a": void}, false},
		"x- is skipped":      {fields{"x-a": integer(1)}, nil, true},
		"x- counts with x":   {fields{"x-match": text("all-with-x"), "x-a": integer(1)}, nil, false},
		"whole real":         {fields{"a": integer(1)}, fields{"a": fraction(1)}, true},
		"fraction":           {fields{"a": integer(1)}, fields{"a": fraction(1.5)}, false},
		"text is no number":  {fields{"a": integer(1)}, fields{"a": text("1")}, false},
		"text equals binary": {fields{"a": text("v")}, fields{"a": binary}, true},
		"same list":          {fields{"a": list(text("v"))}, fields{"a": list(text("v"))}, true},
		"other list":         {fields{"a": list(text("v"))}, fields{"a": list(text("w"))}, false},
	} {
		if got := matcher(t, Headers, nil, bind("", c.binding, 1)).Match(nil, c.message, nil); (len(got) > 0) != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func naiveTopic(pattern, key []string) bool {
	if len(pattern) == 0 {
		return len(key) == 0
	}
	if pattern[0] == "#" {
		return naiveTopic(pattern[1:], key) || len(key) > 0 && naiveTopic(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && naiveTopic(pattern[1:], key[1:])
}

func naiveHeaders(arguments *metapb.Table, message fields) bool {
	mode, asked, met := "all", 0, 0
	for _, f := range arguments.Fields {
		if string(f.Name) == "x-match" {
			mode = string(f.Value.GetText())
		}
	}
	for _, f := range arguments.Fields {
		if name := string(f.Name); name != "x-match" && (name[0] != 'x' || strings.HasSuffix(mode, "x")) {
			asked++
			if got, ok := message[name]; ok && (f.Value.GetKind() == nil || f.Value.GetInteger() == got.GetInteger()) {
				met++
			}
		}
	}
	return strings.HasPrefix(mode, "any") && met > 0 || strings.HasPrefix(mode, "all") && met == asked
}

type dice struct{ *rand.Rand }

func (d dice) pick(options ...string) string { return options[d.IntN(len(options))] }

func (d dice) key() string {
	parts := make([]string, d.IntN(7))
	for i := range parts {
		parts[i] = d.pick("a", "a", "b", "", "*", "#", "#")
	}
	return strings.Join(parts, ".")
}

func (d dice) fields() fields {
	f := fields{}
	for range d.IntN(4) {
		f[d.pick("a", "b", "c", "x-d")] = []*metapb.Value{{}, integer(1), integer(2)}[d.IntN(3)]
	}
	return f
}

func TestMatchersAgreeWithNaiveOnes(t *testing.T) {
	for kind, matches := range map[string]func(Binding[int], string, fields) bool{
		Direct:  func(b Binding[int], key string, _ fields) bool { return b.Key == key },
		Fanout:  func(Binding[int], string, fields) bool { return true },
		Topic:   func(b Binding[int], key string, _ fields) bool { return naiveTopic(words(b.Key), words(key)) },
		Headers: func(b Binding[int], _ string, f fields) bool { return naiveHeaders(b.Arguments, f) },
	} {
		for seed := range uint64(10) {
			d := dice{rand.New(rand.NewPCG(seed, 1))}
			m := matcher(t, kind, nil)
			var bound []Binding[int]
			for step := 0; step < 400 || len(bound) > 0; step++ {
				if len(bound) > 0 && (step >= 400 || d.IntN(3) == 0) {
					i := d.IntN(len(bound))
					m.Remove(bound[i])
					bound = slices.Delete(bound, i, i+1)
				} else {
					arguments := d.fields()
					arguments["x-match"] = text(d.pick("all", "any", "all-with-x", "any-with-x"))
					b := bind(d.key(), arguments, d.IntN(60))
					if id := idOf(b); !slices.ContainsFunc(bound, func(o Binding[int]) bool { return o.Target == b.Target && idOf(o) == id }) {
						m.Add(b)
						bound = append(bound, b)
					}
				}
				key, headers := d.key(), d.fields()
				var want []int
				for _, b := range bound {
					if matches(b, key, headers) {
						want = append(want, b.Target)
					}
				}
				if got := distinct(m.Match([]byte(key), headers, nil)); !slices.Equal(got, distinct(want)) {
					t.Fatalf("%s, seed %d, step %d, key %q: got %v, want %v", kind, seed, step, key, got, distinct(want))
				}
			}
			if !holdsNothing(m) {
				t.Fatalf("%s, seed %d: memory is left after the last binding", kind, seed)
			}
		}
	}
}

func holdsNothing(m Matcher[int]) bool {
	switch m := m.(type) {
	case direct[int]:
		return len(m) == 0
	case *fanout[int]:
		return m.targets.items == nil
	case *topic[int]:
		return m.root.empty()
	case *headers[int]:
		return len(m.rules)+len(m.index)+len(m.always.items) == 0
	}
	return false
}

func TestInvalidArgumentsAreNamed(t *testing.T) {
	newError := func(kind string, arguments fields) error { _, err := New[int](kind, arguments.Headers()); return err }
	for want, err := range map[string]error{
		"type 'x-other'":        newError("x-other", nil),
		"invalid hash-header":   newError(ConsistentHash, fields{"hash-header": integer(1)}),
		"invalid hash-property": newError(ConsistentHash, fields{"hash-property": text("app_id")}),
		"cannot both":           newError(ConsistentHash, fields{"hash-header": text("h"), "hash-property": text("message_id")}),
		"got '0'":               CheckBinding(ConsistentHash, "0", nil),
		"got '1.5'":             CheckBinding(ConsistentHash, "1.5", nil),
		"invalid x-match":       CheckBinding(Headers, "", fields{"x-match": text("some")}.Headers()),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestConsistentHash(t *testing.T) {
	const keys = 10_000
	for name, arguments := range map[string]fields{"key": nil, "header": {"hash-header": text("h")}, "property": {"hash-property": text("message_id")}} {
		assign := func(m Matcher[int]) (targets []int) {
			for i := range keys {
				varied := map[string]string{name: strconv.Itoa(i)}
				targets = m.Match([]byte(varied["key"]), fields{"h": text(varied["header"]), "property message_id": text(varied["property"])}, targets)
			}
			return targets
		}
		bindings := []Binding[int]{bind("1", nil, 1), bind("2", nil, 2), bind("3", nil, 3), bind("4", nil, 4)}
		m := matcher(t, ConsistentHash, arguments, bindings...)
		before := assign(m)
		shares := map[int]float64{}
		for _, target := range before {
			shares[target] += 1.0 / keys
		}
		for weight := 1; weight <= 4; weight++ {
			if math.Abs(shares[weight]-float64(weight)/10) > 0.02 {
				t.Errorf("by %s: shares %v do not follow the weights", name, shares)
			}
		}
		slices.Reverse(bindings)
		if !slices.Equal(assign(matcher(t, ConsistentHash, arguments, bindings...)), before) {
			t.Errorf("by %s: the order of binding matters", name)
		}
		m.Remove(bind("2", nil, 2))
		for i, target := range assign(m) {
			if target == 2 || before[i] != 2 && target != before[i] {
				t.Fatalf("by %s: key %d went from %d to %d when 2 left", name, i, before[i], target)
			}
		}
	}
}

// Nodes of different releases route side by side, and must agree.
func TestConsistentHashNeverChanges(t *testing.T) {
	m := matcher(t, ConsistentHash, nil, bind("1", nil, 1), bind("1", nil, 2), bind("2", nil, 3))
	var got []int
	for key := range byte(16) {
		got = m.Match([]byte{key}, nil, got)
	}
	if want := "[3 3 3 3 3 1 3 3 2 3 1 3 2 3 3 1]"; fmt.Sprint(got) != want {
		t.Fatalf("got %v, want %s", got, want)
	}
}

// decoded is content whose headers cost nothing to fetch.
type decoded struct {
	fields
	table *metapb.Table
}

func (d decoded) Headers() *metapb.Table { return d.table }

// workloads give the i-th binding of each type. The sample message matches the seventh.
var workloads = map[string]func(i int) Binding[int]{
	Direct: func(i int) Binding[int] { return bind(fmt.Sprintf("orders.%d.eu.created", i), nil, i) },
	Topic: func(i int) Binding[int] {
		return bind(fmt.Sprintf([]string{"orders.%d.*.#", "#.%d.eu.*"}[i%2], i), nil, i)
	},
	Headers:        func(i int) Binding[int] { return bind("", fields{"app": text("shop"), "id": integer(int64(i))}, i) },
	ConsistentHash: func(i int) Binding[int] { return bind("10", nil, i) },
}

func loaded(t testing.TB, kind string, bindings int) (m Matcher[int], route func()) {
	m = matcher(t, kind, nil)
	for i := range bindings {
		m.Add(workloads[kind](i))
	}
	key, out := []byte("orders.7.eu.created"), make([]int, 0, 8)
	var content Content = decoded{table: fields{"app": text("shop"), "id": integer(7)}.Headers()}
	return m, func() {
		if got := m.Match(key, content, out); len(got) != 1 {
			t.Fatalf("%s: got %v", kind, got)
		}
	}
}

func TestMatchDoesNotAllocate(t *testing.T) {
	for kind := range workloads {
		if _, route := loaded(t, kind, 100); testing.AllocsPerRun(100, route) > 0 {
			t.Errorf("%s allocates", kind)
		}
	}
}

func BenchmarkMatcher(b *testing.B) {
	for _, kind := range slices.Sorted(maps.Keys(workloads)) {
		for _, bindings := range []int{100, 100_000} {
			m, route := loaded(b, kind, bindings)
			b.Run(fmt.Sprintf("%s/%d/match", kind, bindings), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					route()
				}
			})
			b.Run(fmt.Sprintf("%s/%d/bind", kind, bindings), func(b *testing.B) {
				b.ReportAllocs()
				for extra := workloads[kind](bindings); b.Loop(); {
					m.Add(extra)
					m.Remove(extra)
				}
			})
		}
	}
}
