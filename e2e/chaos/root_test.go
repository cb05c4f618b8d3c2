//go:build chaos

package chaos

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/warrenmq/warren/e2e/chaos/lab"
	"github.com/warrenmq/warren/e2e/harness"
)

var (
	firstSeed    = flag.Uint64("seed", 1, "the first seed")
	seeds        = flag.Uint64("seeds", 2, "how many seeds each schedule runs with")
	outageFaults = flag.Int("outages", 12, "crashes, freezes, partitions and power cuts for each seed")
	repairFaults = flag.Int("repairs", 9, "disk and membership faults for each seed")
)

func TestMain(m *testing.M) {
	lab.Isolate()
	harness.Main(m)
}

func TestOutages(t *testing.T) {
	eachSeed(t, slices.Concat(processFaults, partitionFaults, powerFaults), *outageFaults)
}

func TestRepairs(t *testing.T) {
	eachSeed(t, slices.Concat(damageFaults, upkeepFaults, membershipFaults), *repairFaults, frequentScrubs)
}

func eachSeed(t *testing.T, deck []fault, faults int, options ...harness.Option) {
	t.Parallel()
	for i := range *seeds {
		t.Run(fmt.Sprint("seed=", *firstSeed+i), func(t *testing.T) {
			t.Parallel()
			r := newRun(t, *firstSeed+i, lab.New(t), options...)
			r.endure(deck, faults)
			r.requirePromisesKept()
		})
	}
}
