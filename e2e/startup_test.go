package e2e

import (
	"crypto/sha256"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

func textFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	harness.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func checksums(t *testing.T, dir string) map[string][sha256.Size]byte {
	t.Helper()
	sums := map[string][sha256.Size]byte{}
	harness.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		sums[path] = sha256.Sum256(data)
		return err
	}))
	return sums
}

func TestWrongDataFolderIsRefusedAndUntouched(t *testing.T) {
	t.Parallel()
	n, other := harness.Start(t, 1).Nodes[0], harness.Start(t, 1).Nodes[0]
	n.Stop()
	before := checksums(t, n.DataDir)
	refusedInOneLine(t, append(n.Args(), "--name", "impostor"), n.DataDir, `belongs to node "n1"`)
	// The stranger is logged as soon as it is met, so the refusal is not the only line.
	stranger := harness.Spawn(t, harness.Command(t, append(n.Args(), "--peers", other.GossipAddr)...))
	harness.Equal(t, "exit code", stranger.Wait(), 1)
	harness.Contains(t, stranger.Output(), "warren: the data folder "+n.DataDir+" belongs to cluster")
	harness.Equal(t, "the folder's files", checksums(t, n.DataDir), before)
	harness.Check(t, other.Ready())
}

func TestSecondNodeWithTheSameNameIsRefused(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	twin := c.Add()
	twin.Name = c.Nodes[2].Name
	traffic := startTraffic(t, declareLedBy(t, c, c.Nodes[2]), c.Nodes[0], c.Nodes[2])
	twin.Start()
	harness.Equal(t, "exit code", twin.WaitExit(), 1)
	harness.Contains(t, twin.Log(), "already running")
	traffic.advance()
	traffic.finish()
}

func TestClusterSecret(t *testing.T) {
	t.Parallel()
	const secret = "correct horse battery staple"
	c := harness.New(t, 3)
	for i, saved := range []string{secret, secret + "\n", "\ufeff" + secret + "\r\n"} {
		c.Nodes[i].Env = []string{"WARREN_CLUSTER_SECRET_FILE=" + textFile(t, saved)}
	}
	c.StartAll()
	stranger := c.Add()
	stranger.Flags = []string{"--cluster-secret-file", textFile(t, "another secret of good length")}
	stranger.Start()
	for _, n := range []*harness.Node{stranger, c.Nodes[0]} {
		harness.WaitFor(t, n.Name+" to name the cause", func() bool { return strings.Contains(n.Log(), "different cluster secret") })
		if strings.Contains(n.Log(), secret) {
			t.Errorf("%s logged the secret", n.Name)
		}
	}
	if stranger.Ready() == nil {
		t.Error("a node with the wrong secret is ready")
	}
	waitUntilEven(t, c.Nodes[0], 3)
}

func TestDefaultUserReplacesGuest(t *testing.T) {
	t.Parallel()
	n := harness.Start(t, 1, harness.Flags("--default-user", "admin", "--default-pass-file", textFile(t, "s3cret\r\n"))).Nodes[0]
	harness.Connect(t, "amqp://admin:s3cret@"+n.AMQPAddr+"/").DeclareQueue("q", nil)
	_, err := amqp.Dial(n.URL())
	harness.Refused(t, err, amqp.AccessRefused)
	list := []string{"node", "list", "--api-url", "http://" + n.HTTPAddr}
	refusedInOneLine(t, list, "401")
	harness.Contains(t, output(t, append(list, "--api-user", "admin", "--api-pass-file", textFile(t, "s3cret"))...), n.Name)
}
