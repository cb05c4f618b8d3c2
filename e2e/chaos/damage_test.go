package chaos

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/warrenmq/warren/e2e/harness"
)

const (
	scrubInterval = 500 * time.Millisecond
	// scrubBytesPerSecond is half the rate at which a node scrubs.
	scrubBytesPerSecond = 16 << 20
	rebuildNotice       = "rebuilding a replica"
)

// frequentScrubs has a node find rot before the next fault damages another copy.
var frequentScrubs = harness.Flags("--scrub-interval", scrubInterval.String())

var damageFaults = []fault{
	{"flip bits", func(r *run) { r.damage(flipBits) }},
	{"truncate a file", func(r *run) { r.damage(truncate) }},
	{"wipe a disk", wipe},
}

func wipe(r *run) {
	victim := pick(r, r.nodes...)
	r.disturb(victim)
	victim.Kill()
	victim.Wipe()
	victim.Start()
}

// damage kills a node, spoils the written part of one of its files, and starts it again.
func (r *run) damage(spoil func(r *run, data []byte) []byte) {
	victim := pick(r, r.nodes...)
	r.disturb(victim)
	victim.Kill()
	files, stored := r.writtenFiles(victim)
	path := pick(r, files...)
	data, err := os.ReadFile(path)
	harness.Check(r.t, err)
	harness.Check(r.t, os.WriteFile(path, spoil(r, data), 0o600))
	r.t.Logf("spoiled %s", path)

	rebuilds := strings.Count(victim.Log(), rebuildNotice)
	victim.Restart()
	// Some bytes do not matter, such as those of a free page, so a rebuild may never come.
	scrubbed := time.Now().Add(2*scrubInterval + time.Duration(stored)*time.Second/scrubBytesPerSecond)
	if strings.Count(victim.Log(), rebuildNotice) > rebuilds {
		return
	}
	harness.WaitFor(r.t, "a scrub", func() bool {
		return strings.Count(victim.Log(), rebuildNotice) > rebuilds || time.Now().After(scrubbed)
	})
	victim.Restart() // Only at its start does a node hold back its readiness for a rebuild.
}

// writtenFiles lists the files in use that hold more than zeros, and adds up what they hold.
func (r *run) writtenFiles(n *harness.Node) (files []string, total int) {
	harness.Check(r.t, filepath.WalkDir(n.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.Contains(path, "set-aside") {
			return err
		}
		data, err := os.ReadFile(path)
		if size := written(data); size > 0 {
			files, total = append(files, path), total+size
		}
		return err
	}))
	if len(files) == 0 {
		harness.Check(r.t, fmt.Errorf("%s has stored nothing", n.Name))
	}
	return files, total
}

// written leaves out the space that a file has only reserved.
func written(data []byte) int { return len(bytes.TrimRight(data, "\x00")) }

func flipBits(r *run, data []byte) []byte {
	size := written(data)
	for range 1 + r.random.IntN(8) {
		data[r.random.IntN(size)] ^= 1 << r.random.IntN(8)
	}
	return data
}

func truncate(r *run, data []byte) []byte { return data[:r.random.IntN(written(data))] }
