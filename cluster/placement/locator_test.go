package placement

import (
	"maps"
	"testing"
)

func place(w *world, q Queue, count int, queues map[uint64]int) map[string]int {
	homes := map[string]int{}
	for range count {
		q.Dice = w.rng.Uint32()
		shard, home, _ := Locate(w.Layout, q, queues)
		if shard == 0 || w.Shards[shard-1].Home != home {
			w.t.Fatalf("%+v went to shard %d at %q", q, shard, home)
		}
		queues[shard]++
		homes[home]++
	}
	return homes
}

func TestLocators(t *testing.T) {
	w, queues := founded(t, 3), map[uint64]int{}
	if got := place(w, Queue{Locator: ClientLocal, Client: "n2"}, 4, queues); !maps.Equal(got, map[string]int{"n2": 4}) {
		t.Errorf("client-local: %v", got)
	}
	if got := place(w, Queue{Locator: Balanced, Client: "n2"}, 11, queues); !maps.Equal(got, map[string]int{"n1": 5, "n2": 1, "n3": 5}) {
		t.Errorf("balanced: %v", got)
	}
	if got := place(w, Queue{Locator: Random}, 50, queues); len(got) != 3 {
		t.Errorf("random: %v", got)
	}
	w.Nodes[0].Online, w.Nodes[1].Leaving = false, true
	for _, locator := range []Locator{ClientLocal, Balanced, Random} {
		if got := place(w, Queue{Locator: locator, Client: "n2"}, 9, queues); got["n3"] != 9 {
			t.Errorf("%s with one node down and one leaving: %v", locator, got)
		}
	}
}

func TestGroupSizeIsCappedByTheNodes(t *testing.T) {
	w := founded(t, 5)
	for asked, want := range map[int]int{0: 3, 1: 3, 4: 4, 5: 5, 99: 5} {
		shard, home, size := Locate(w.Layout, Queue{Client: "n1", Replicas: asked}, nil)
		if size != want || home != "n1" || (shard != 0) != (want == DefaultSize) {
			t.Errorf("%d replicas: got shard %d of size %d at %s", asked, shard, size, home)
		}
	}
}

func TestShardWithoutAMajorityGetsNoQueues(t *testing.T) {
	w := founded(t, 5)
	for i, n := range w.Nodes {
		w.Nodes[i].Online = n.Name == "n1" || !w.Shards[0].holds(n.Name)
	}
	if shard, _, _ := Locate(w.Layout, Queue{Client: "n1"}, nil); w.Shards[0].Home != "n1" || shard == w.Shards[0].ID {
		t.Errorf("got shard %d in %+v", shard, w.Layout)
	}
}
