package release

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

var fixtureVersion = flag.String("write-fixture", "", "first record this build's data folders as testdata/`VERSION`.zip")

func TestOldDataFoldersOpenWhole(t *testing.T) {
	if *fixtureVersion != "" {
		writeFixture(t, filepath.Join("testdata", *fixtureVersion+".zip"))
	}
	fixtures, err := filepath.Glob("testdata/*.zip")
	harness.Check(t, err)
	harness.Equal(t, "there is a fixture", len(fixtures) > 0, true)
	for _, path := range fixtures {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := zip.OpenReader(path)
			harness.Check(t, err)
			defer archive.Close()
			c := newCluster(t)
			harness.Check(t, os.CopyFS(filepath.Dir(c.Nodes[0].DataDir), archive))
			c.StartAll()
			requireContents(t, c)
			// A replica that was rebuilt from the others would have given the same answers.
			for _, n := range c.Nodes {
				if aside, _ := os.ReadDir(filepath.Join(n.DataDir, "set-aside")); len(aside) > 0 {
					t.Errorf("%s could not open %v", n.Name, aside)
				}
			}
		})
	}
}

func newCluster(t *testing.T, options ...harness.Option) *harness.Cluster {
	secret := filepath.Join(t.TempDir(), "secret")
	harness.Check(t, os.WriteFile(secret, []byte("the secret of the fixture"), 0o600))
	return harness.New(t, 3, append(options, harness.Flags("--cluster-secret-file", secret, "--shards-per-node", "1"))...)
}

func writeFixture(t *testing.T, path string) {
	// The folders remember their peers, so these get a loopback address that no other test listens on.
	aside := strings.NewReplacer("127.0.0.1", "127.77.0.1")
	c := newCluster(t, func(n *harness.Node) {
		n.ClusterAddr, n.GossipAddr = aside.Replace(n.ClusterAddr), aside.Replace(n.GossipAddr)
	})
	c.StartAll()
	fillBeforeSnapshots(t, c)
	provokeSnapshots(t, c)
	c.KillAll() // A start drops the spare segments that the ballast has caused.
	c.StartAll()
	fillAfterSnapshots(t, c)
	c.KillAll()

	root := filepath.Dir(c.Nodes[0].DataDir)
	for _, n := range c.Nodes {
		harness.Check(t, os.Remove(filepath.Join(root, n.Name+".log")))
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestCompression) })
	harness.Check(t, archive.AddFS(os.DirFS(root)))
	harness.Check(t, archive.Close())
	harness.Check(t, os.WriteFile(path, packed.Bytes(), 0o644))
}

// provokeSnapshots makes changes that leave nothing behind, until every replica has taken a snapshot.
func provokeSnapshots(t *testing.T, c *harness.Cluster) {
	const ballastMessages, metadataChanges = 10, 4200
	var client *harness.Client
	for _, n := range c.Nodes {
		client = harness.Connect(t, n.URL())
		client.DeclareQueue("ballast", nil)
		for range ballastMessages {
			client.Send("", "ballast", amqp.Publishing{Body: make([]byte, 1<<20)})
		}
		_, err := client.QueueDelete("ballast", false, false, false)
		harness.Check(t, err)
	}
	for range metadataChanges / 2 {
		client.DeclareExchange("ballast", amqp.ExchangeFanout, nil)
		harness.Check(t, client.ExchangeDelete("ballast", false, false))
	}
	for _, n := range c.Nodes {
		for _, group := range []string{"metadata", "shard-1", "shard-2", "shard-3"} {
			harness.WaitFor(t, fmt.Sprintf("a snapshot of %s on %s", group, n.Name), func() bool {
				snapshots, _ := filepath.Glob(filepath.Join(n.DataDir, group, "snapshot-*[0-9]")) // The pattern is valid.
				return len(snapshots) > 0
			})
		}
	}
}
