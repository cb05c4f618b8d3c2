package bench

import (
	"encoding/json"
	"flag"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/rig"
)

var (
	duration = flag.Duration("duration", time.Second, "how long each rate is measured")
	idleTime = flag.Duration("idle", 5*time.Second, "how long an idle cluster is left to settle, and then watched")
)

func TestMain(m *testing.M) { harness.Main(m) }

func startWarren(b *testing.B, options ...harness.Option) rig.Warren {
	return rig.Warren{Cluster: harness.Start(b, rig.Size, options...)}
}

// repeat reports the medians of as many runs as -benchtime Nx asks for.
func repeat(b *testing.B, run func(to rig.Samples)) {
	samples := rig.Samples{}
	for b.Loop() {
		run(samples)
	}
	samples.Report(b)
}

// rate repeats a round, which returns how much work it did, and gives the work per second.
func rate(round func() int) float64 {
	began, work := time.Now(), 0
	for time.Since(began) < *duration {
		work += round()
	}
	return float64(work) / time.Since(began).Seconds()
}

func urls(broker rig.Broker) string {
	var all []string
	for node := range rig.Size {
		all = append(all, broker.URL(node))
	}
	return strings.Join(all, ",")
}

type loadResult struct {
	Rate    float64
	Confirm struct{ P50 float64 } `json:"confirm_ms"`
}

// load runs `warren bench`, which fails unless every message arrives once and in order.
func load(b *testing.B, broker rig.Broker, flags ...string) (result loadResult) {
	args := append([]string{"bench", "--json", "--urls", urls(broker), "--warmup=300ms", "--duration", duration.String()}, flags...)
	harness.Check(b, json.Unmarshal([]byte(harness.Output(b, harness.Command(b, args...))), &result))
	if result.Rate == 0 || result.Confirm.P50 == 0 {
		b.Fatalf("warren bench measured nothing: %+v", result)
	}
	return result
}

func stat(b *testing.B, pid int) procfs.ProcStat {
	process, err := procfs.NewProc(pid)
	harness.Check(b, err)
	stat, err := process.Stat()
	harness.Check(b, err)
	return stat
}

func residentBytes(b *testing.B, pid int) float64 { return float64(stat(b, pid).ResidentMemory()) }

// idleCPU returns what all the nodes together use, in percent of one core.
func idleCPU(b *testing.B, broker rig.Broker) float64 {
	pids := [rig.Size]int{broker.Pid(0), broker.Pid(1), broker.Pid(2)}
	wait := func() (usedSeconds float64) {
		time.Sleep(*idleTime)
		for _, pid := range pids {
			usedSeconds += stat(b, pid).CPUTime()
		}
		return usedSeconds
	}
	before := wait()
	return 100 * (wait() - before) / idleTime.Seconds()
}

// footprint is a node's memory in bytes. What is resident includes the collector's headroom.
type footprint struct{ live, resident float64 }

var liveLine = regexp.MustCompile(`(?m)^# (?:HeapAlloc|Stack) = (\d+)`)

func footprintOf(b *testing.B, node *harness.Node) footprint {
	f := footprint{resident: residentBytes(b, node.Pid())}
	profile, err := node.Get("/debug/pprof/heap?gc=1&debug=1")
	harness.Check(b, err)
	lines := liveLine.FindAllSubmatch(profile, -1)
	harness.Equal(b, "heap and stack totals in the profile", len(lines), 2)
	for _, line := range lines {
		size, err := strconv.ParseFloat(string(line[1]), 64)
		harness.Check(b, err)
		f.live += size
	}
	return f
}

// watchMemory returns a function that records the growth of the node that grew most, per item.
func watchMemory(b *testing.B, nodes []*harness.Node) func(to rig.Samples, item string, count int) {
	var before []footprint
	for _, node := range nodes {
		before = append(before, footprintOf(b, node))
	}
	return func(to rig.Samples, item string, count int) {
		var most footprint
		for i, node := range nodes {
			now := footprintOf(b, node)
			most = footprint{max(most.live, now.live-before[i].live), max(most.resident, now.resident-before[i].resident)}
		}
		to.Add("live-B/"+item, most.live/float64(count))
		to.Add("resident-B/"+item, most.resident/float64(count))
	}
}
