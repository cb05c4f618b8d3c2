//go:build chaos

package chaos

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/chaos/history"
	"github.com/warrenmq/warren/e2e/chaos/lab"
	"github.com/warrenmq/warren/e2e/harness"
)

var powerFaults = []fault{
	{"power cut", func(r *run) { r.cutPower(r.nodes...) }},
	{"power cut at a leader", func(r *run) { r.cutPower(r.minority(r.leader())...) }},
}

func (r *run) cutPower(victims ...*harness.Node) {
	r.disturb(victims...)
	r.lab.CutPower(victims...)
	startAll(victims)
}

func TestPowerCutCatchesASkippedSync(t *testing.T) {
	t.Parallel()
	broken := buildWithoutSync(t)
	r := newRun(t, 1, lab.New(t), func(n *harness.Node) { n.Binary = broken })
	for _, n := range r.nodes {
		r.lab.Flush(n) // Each log begins with its group's members, without which the cluster would not come back.
	}
	r.load.awaitProgress()
	r.endure(powerFaults[:1], 1)
	violations := r.verdict()
	lost := slices.IndexFunc(violations, func(v history.Violation) bool { return v.Promise == history.Durable })
	if lost < 0 {
		t.Fatalf("a broker that never syncs lost nothing in a power cut: %v", violations)
	}
	t.Logf("%d violations, such as %v", len(violations), violations[lost])
}

// buildWithoutSync builds a warren that confirms without syncing the segment that it appends to.
// Its other files are synced, so it starts again with only messages missing.
func buildWithoutSync(t *testing.T) string {
	const sync, skip = "for _, f := range l.syncing {", " if f == active { continue };"
	original, err := filepath.Abs("../../storage/segment/sync.go")
	harness.Check(t, err)
	source, err := os.ReadFile(original)
	harness.Check(t, err)
	harness.Contains(t, string(source), sync)

	dir := t.TempDir()
	changed, overlay, binary := filepath.Join(dir, "sync.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "warren")
	harness.Check(t, os.WriteFile(changed, []byte(strings.ReplaceAll(string(source), sync, sync+skip)), 0o600))
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: changed}})
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(overlay, replacements, 0o600))
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-overlay", overlay, "-o", binary, "../../cmd/warren").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return binary
}
