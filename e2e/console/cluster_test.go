//go:build browser

package console

import (
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestAFailoverCanBeWatched(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, 3)
	harness.Connect(t, cluster.Nodes[0].URL()).DeclareQueue("work", nil)
	victim := cluster.Leader("work")
	watcher := cluster.Except(victim.Name)[0]

	b := enter(t, watcher.Endpoint)
	b.see("[aria-label=Nodes] tr", victim.Name, "Running")
	b.until(`shown(".plot .line").length >= 5`)
	b.open("Cluster")
	b.see(".tile", "Nodes running", "3 of 3")

	victim.Kill()
	b.see(".map th", victim.Name, "Down")
	b.see(".tile", "Nodes running", "2 of 3")
	b.see(".changes", victim.Name+": down", "is now led by")
	b.until(`shown(".map tbody tr").every((row) => row.querySelector(".leader") && row.querySelector(".down").innerText === "Offline")`)

	second := cluster.Except(victim.Name, watcher.Name)[0]
	second.Kill()
	b.see(".changes", "lost its leader")
	b.open("Overview")
	b.see(".notice", "No leader for 1 queue")
	b.open("work")
	b.see(".notice", "This queue has no leader")
	b.open("Cluster")

	victim.Start()
	second.Start()
	b.see(".changes", victim.Name+": running")
	b.until(`shown(".replica.bad").length === 0`)

	watcher.Kill()
	b.see(".notice", "does not answer", "out of date")
	watcher.Start()
	b.until(`shown("[data-state=live]").length === 1 && shown(".notice").length === 0`)
}
