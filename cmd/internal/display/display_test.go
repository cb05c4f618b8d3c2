package display

import (
	"encoding/json"
	"strings"
	"testing"
)

const hostile = "a\x1b[2J\t\n\x7f\u009b\u202e\U000e0001 München/東京"

func TestTextSpellsOutControls(t *testing.T) {
	const want = `a\x1b[2J\t\n\x7f\u009b\u202e\U000e0001 München/東京\xff"`
	if got := Text(hostile + "\xff\""); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestJSONIsInertAndExact(t *testing.T) {
	var out strings.Builder
	if err := JSON(&out, hostile, ""); err != nil {
		t.Fatal(err)
	}
	line := strings.TrimSuffix(out.String(), "\n")
	var back string
	if err := json.Unmarshal([]byte(line), &back); err != nil || back != hostile || Text(line) != line {
		t.Fatalf("%q reads as %q: %v", line, back, err)
	}
}
