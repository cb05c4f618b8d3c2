package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

const rottingBody = "this message is going to rot"

// flipText flips a bit wherever a node has stored a text, and returns one of the files.
func flipText(t testing.TB, n *harness.Node, text string) (damaged string) {
	t.Helper()
	harness.Eventually(t, func() error {
		err := filepath.WalkDir(n.DataDir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.Contains(path, "set-aside") {
				return err
			}
			flipped, err := flipInFile(path, text)
			if flipped {
				damaged = path
			}
			return err
		})
		if damaged == "" && err == nil {
			return fs.ErrNotExist
		}
		return err
	})
	return damaged
}

func flipInFile(path, text string) (flipped bool, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return false, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return false, err
	}
	defer file.Close()
	for at := bytes.Index(data, []byte(text)); at >= 0 && err == nil; at = bytes.Index(data, []byte(text)) {
		data[at] ^= 1
		_, err = file.WriteAt(data[at:at+1], int64(at))
		flipped = true
	}
	return flipped, err
}

// fillForRot stores rottingBody with more after it, so that damage cannot pass for a torn last write.
func fillForRot(t *testing.T, c *harness.Cluster, leader *harness.Node) (queue string, bodies []string) {
	queue, bodies = declareLedBy(t, c, leader), []string{"first", rottingBody, "third", "fourth", "last"}
	harness.Connect(t, leader.URL()).Put(queue, bodies...)
	return queue, bodies
}

func TestDamagedNodesAreRebuiltInTurn(t *testing.T) {
	t.Parallel()
	remove := func(name string) func(*testing.T, *harness.Node, string) {
		return func(t *testing.T, n *harness.Node, _ string) {
			harness.Check(t, os.RemoveAll(filepath.Join(n.DataDir, name)))
		}
	}
	for name, damage := range map[string]func(t *testing.T, n *harness.Node, queue string){
		"wiped disk":       remove("."),
		"missing shard":    remove("shard-1"),
		"missing metadata": remove("metadata"),
		"missing identity": remove("node.id"),
		"flipped message":  func(t *testing.T, n *harness.Node, _ string) { flipText(t, n, rottingBody) },
		"flipped metadata": func(t *testing.T, n *harness.Node, queue string) { flipText(t, n, queue) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.Start(t, 3)
			queue, bodies := fillForRot(t, c, c.Nodes[0])
			for _, n := range c.Nodes {
				n.Stop()
				damage(t, n, queue)
				n.Restart()
				harness.Contains(t, n.Log(), "rebuilding a replica")
			}
			waitUntilEven(t, c.Nodes[0], 3)
			c.Nodes[0].Kill()
			harness.Connect(t, c.Nodes[2].URL()).Drain(queue, bodies...)
		})
	}
}

func TestScrubFindsRotInARunningNode(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3, harness.Flags("--scrub-interval", "200ms"))
	leader := c.Nodes[0]
	queue, bodies := fillForRot(t, c, leader)
	for i, text := range []string{rottingBody, queue} {
		damaged := flipText(t, leader, text)
		harness.WaitFor(t, "a rebuild", func() bool { return strings.Count(leader.Log(), "rebuilding a replica") > i })
		harness.Contains(t, leader.Log(), damaged)
		harness.WaitFor(t, "the damaged file to be set aside", func() bool {
			_, err := os.Stat(strings.Replace(damaged, leader.DataDir, filepath.Join(leader.DataDir, "set-aside"), 1))
			return err == nil
		})
		waitUntilEven(t, c.Nodes[1], 3)
	}
	leader.WaitReady()
	waitUntilLeads(t, c, leader, queue)
	harness.Connect(t, leader.URL()).Drain(queue, bodies...)
}

func TestWithoutAHealthyCopyTheNodeStopsAndNamesTheFile(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 1)
	n := c.Nodes[0]
	queue, _ := fillForRot(t, c, n)
	n.Stop()
	damaged := flipText(t, n, rottingBody)
	n.Flags = []string{"--scrub-interval", "200ms"}
	n.Start()
	harness.Equal(t, "exit code", n.WaitExit(), 1)
	harness.Contains(t, n.Log(), "warren: "+damaged, "no node has a healthy copy")
	_, err := os.Stat(damaged)
	harness.Check(t, err)

	harness.Contains(t, recoverFrom(t, n), damaged, "ALL its messages are lost")
	n.Restart()
	client := harness.Connect(t, n.URL())
	client.Put(queue, "new")
	client.Drain(queue, "new")
	kept, err := filepath.Glob(filepath.Join(n.DataDir, "last-copies", "shard-*", "log-*", filepath.Base(damaged)))
	harness.Check(t, err)
	harness.Equal(t, "copies of the damaged file that no rebuild will delete", len(kept), 1)
}

func TestShardWithoutAMajorityFailsOnlyItself(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	lost, _ := fillForRot(t, c, c.Nodes[0])
	healthy := declareLedBy(t, c, c.Nodes[1])
	for _, n := range c.Nodes {
		n.Restart() // Ready again means that it holds every message.
	}
	c.KillAll()
	var damaged []string
	for _, n := range c.Nodes[:2] {
		damaged = append(damaged, flipText(t, n, rottingBody))
	}
	c.StartAll()
	client := harness.Connect(t, c.Nodes[0].URL())
	client.Put(healthy, "served")
	client.Drain(healthy, "served")
	for _, file := range damaged {
		_, err := os.Stat(file)
		harness.Check(t, err)
	}

	c.KillAll()
	harness.Contains(t, recoverFrom(t, c.Nodes...), damaged...)
	c.StartAll()
	waitUntilEven(t, c.Nodes[0], 3)
	harness.Equal(t, "the first message", string(harness.Connect(t, c.Nodes[0].URL()).Take(lost).Body), "first")
}

func recoverFrom(t *testing.T, survivors ...*harness.Node) string {
	t.Helper()
	args := []string{"recover"}
	for _, n := range survivors {
		args = append(args, "--data-dir", n.DataDir)
	}
	plan := harness.Spawn(t, harness.Command(t, args...))
	harness.Equal(t, "exit code without --yes", plan.Wait(), 1)
	harness.Contains(t, plan.Output(), "nothing was changed")
	return output(t, append(args, "--yes")...)
}

func TestRecoverFromAMinority(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 5)
	waitUntilEven(t, c.Nodes[0], 5)
	survivors, held := c.Nodes[3:], map[string]bool{}
	for _, n := range c.Nodes {
		queue := declareLedBy(t, c, n)
		harness.Connect(t, n.URL()).Put(queue, "old")
		for _, name := range replicas(t, n, queue) {
			held[queue] = held[queue] || name == survivors[0].Name || name == survivors[1].Name
		}
	}
	refusedInOneLine(t, []string{"recover", "--data-dir", survivors[0].DataDir, "--yes"}, "in use")
	for _, n := range survivors {
		n.Restart() // Ready again means caught up in every group.
	}
	c.KillAll()

	harness.Contains(t, recoverFrom(t, survivors...), "Lost nodes", "n1", "n2", "n3")
	for _, n := range survivors {
		n.Start()
	}
	waitUntilEven(t, survivors[0], 2)
	c.Nodes[0].Wipe()
	c.Nodes[0].Restart()
	waitUntilEven(t, survivors[0], 3)
	client := harness.Connect(t, c.Nodes[0].URL())
	for queue, kept := range held {
		client.Put(queue, "new")
		if kept {
			client.Drain(queue, "old", "new")
		} else {
			client.Drain(queue, "new")
		}
	}
}

// The shards have then seen sessions, queue ids and metadata versions that the metadata has not.
func TestRecoverWithMetadataOlderThanTheShards(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 1)
	n := c.Nodes[0]
	kept := declareLedBy(t, c, n)
	n.Stop()
	metadata, backup := filepath.Join(n.DataDir, "metadata"), filepath.Join(t.TempDir(), "metadata")
	harness.Check(t, os.CopyFS(backup, os.DirFS(metadata)))
	for range 3 {
		n.Restart()
		harness.Connect(t, n.URL()).Put(declareLedBy(t, c, n), "forgotten")
	}
	harness.Connect(t, n.URL()).Put(kept, "kept")
	n.Stop()
	harness.Check(t, os.RemoveAll(metadata))
	harness.Check(t, os.CopyFS(metadata, os.DirFS(backup)))

	recoverFrom(t, n)
	n.Restart()
	client, fresh := harness.Connect(t, n.URL()), declareLedBy(t, c, n)
	client.Put(fresh, "new")
	n.Restart()
	client = harness.Connect(t, n.URL())
	client.Drain(fresh, "new")
	client.Drain(kept, "kept")
}

// BenchmarkRebuild times a damaged node from its launch until it is a full replica of 100 MB of messages.
func BenchmarkRebuild(b *testing.B) {
	b.Run("wiped", func(b *testing.B) { rebuildInTurn(b, 100_000, func(n *harness.Node, _ string) { n.Wipe() }) })
	b.Run("flipped", func(b *testing.B) {
		rebuildInTurn(b, 100_000, func(n *harness.Node, body string) { flipText(b, n, body) })
	})
}

// Nothing reads an old message at a start, so only the scrub can find its damage.
func TestRotBelowTheSnapshotIsFoundAfterAStart(t *testing.T) {
	t.Parallel()
	c, queue := harness.Start(t, 3), harness.Name(t)
	fillNumbered(t, c, queue, 40_000)
	n := c.Nodes[1]
	harness.WaitFor(t, "a snapshot", func() bool {
		snapshots, err := filepath.Glob(filepath.Join(n.DataDir, "shard-*", "snapshot-*"))
		return err == nil && len(snapshots) > 0
	})
	n.Stop()
	flipText(t, n, numberedBody(2000))
	n.Restart()
	harness.WaitFor(t, "a rebuild", func() bool { return strings.Contains(n.Log(), "rebuilding a replica") })
}

func numberedBody(i int) string { return fmt.Sprintf("%01000d", i) }

func fillNumbered(t testing.TB, c *harness.Cluster, queue string, messages int) {
	const window = 1000
	publisher := harness.Connect(t, c.Nodes[0].URL())
	publisher.DeclareQueue(queue, nil)
	for i := 1; i <= messages; i++ {
		if confirmation := publisher.Begin("", queue, harness.Text(numberedBody(i))); i%window == 0 {
			harness.Equal(t, "confirmed", publisher.Confirmed(confirmation), true)
		}
	}
}

func rebuildInTurn(b *testing.B, messages int, damage func(n *harness.Node, body string)) {
	c, queue := harness.Start(b, 3), harness.Name(b)
	fillNumbered(b, c, queue, messages)
	for i := 0; b.Loop(); i++ {
		n := c.Nodes[i%len(c.Nodes)]
		b.StopTimer()
		n.Kill()
		damage(n, numberedBody(messages/2))
		rebuilds := strings.Count(n.Log(), "rebuilding a replica")
		b.StartTimer()
		n.Restart()
		harness.WaitFor(b, "a rebuild", func() bool { return strings.Count(n.Log(), "rebuilding a replica") > rebuilds })
		waitUntilEven(b, n, len(c.Nodes))
	}
	deliveries, err := harness.Connect(b, c.Nodes[0].URL()).Consume(queue, "", true, false, false, false, nil)
	harness.Check(b, err)
	for i := 1; i <= messages; i++ {
		harness.Expect(b, deliveries, numberedBody(i))
	}
}
