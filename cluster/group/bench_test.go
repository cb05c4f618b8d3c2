package group

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/warrenmq/warren/storage/replica"
)

func benchCluster(b *testing.B) *testCluster {
	c := formed(b, 3, 3, func(c *testCluster) { c.patience, c.segmentBytes = defaultPatience, 0 })
	c.ctx = context.Background()
	return c
}

func reportTimes(b *testing.B, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "worst-ms")
}

func BenchmarkCommit(b *testing.B) {
	for _, load := range []struct{ bytes, inFlight int }{{1 << 10, 1}, {64 << 10, 3}, {256 << 10, 3}} {
		b.Run(fmt.Sprintf("%dKiB/%d", load.bytes>>10, load.inFlight), func(b *testing.B) {
			c := benchCluster(b)
			leader, data := c.awaitLeader(c.nodes...), bytes.Repeat([]byte("-"), load.bytes)
			window := make([]*Proposal, load.inFlight)
			b.SetBytes(int64(load.bytes))
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				window[i%len(window)] = leader.Propose(data)
				if oldest := window[(i+1)%len(window)]; oldest != nil {
					_, _, err := oldest.Wait(c.ctx)
					c.must(err)
				}
			}
		})
	}
}

// BenchmarkFailover times a fault up to the next leader's first commit.
func BenchmarkFailover(b *testing.B) {
	for _, fault := range []struct {
		name           string
		inflict, cease func(c *testCluster, leader *testNode)
	}{
		{"killed", func(_ *testCluster, n *testNode) { n.transport.Close() }, func(_ *testCluster, n *testNode) { n.restart() }},
		{"cut off", func(c *testCluster, n *testNode) { c.network.cut(n, c.nodes...) }, func(c *testCluster, _ *testNode) { c.network.heal() }},
		{"transfer", func(c *testCluster, n *testNode) { c.must(n.Transfer(c.ctx, without(c.nodes, n)[0].name)) }, func(*testCluster, *testNode) {}},
	} {
		b.Run(fault.name, func(b *testing.B) {
			c := benchCluster(b)
			var times []time.Duration
			for b.Loop() {
				old := c.awaitLeader(c.nodes...)
				old.commit("-")
				began := time.Now()
				fault.inflict(c, old)
				c.awaitLeader(without(c.nodes, old)...).commit("-")
				times = append(times, time.Since(began))
				fault.cease(c, old)
				c.converge(c.nodes...)
			}
			reportTimes(b, times)
		})
	}
}

// BenchmarkIdle reports the CPU that three nodes with seven groups use between them.
func BenchmarkIdle(b *testing.B) {
	c := benchCluster(b)
	for id := range uint64(6) {
		var stores []*replica.Store
		var ids []string
		for _, n := range c.nodes {
			store, err := replica.Create(b.TempDir(), replica.Shard, n.name, replica.Options{})
			c.must(err)
			defer store.Close()
			defer n.host.Stop(id)
			stores, ids = append(stores, store), append(ids, store.ID())
		}
		for i, n := range c.nodes {
			_, err := n.host.Start(Config{ID: id, Store: stores[i], Machine: &listMachine{t: b}, Bootstrap: ids,
				Preferred: func() string { return c.nodes[id%3].name }})
			c.must(err)
		}
	}
	cpu := func() time.Duration {
		var usage syscall.Rusage
		c.must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	time.Sleep(3 * time.Second) // The stores settle.
	before := cpu()
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(100*(cpu()-before).Seconds()/b.Elapsed().Seconds(), "%core")
}
