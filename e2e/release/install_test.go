//go:build deploy

package release

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

const (
	checkout = "../.."
	module   = "github.com/warrenmq/warren"
	// candidate is not the chart's version, so finding it proves that it was stamped in.
	candidate = "0.99.0-rc.1"
)

func shell(dir, script string, env ...string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	return cmd
}

// requireServing requires a node that serves a client, and its console with the files that the page names.
func requireServing(t *testing.T, node harness.Endpoint) {
	t.Helper()
	harness.Eventually(t, node.Ready)
	client := harness.Connect(t, node.URL())
	client.DeclareQueue("q", nil)
	client.Put("q", "installed")
	client.Drain("q", "installed")

	page, err := node.Get("/")
	harness.Check(t, err)
	harness.Contains(t, string(page), "<title>Warren", "<script", "stylesheet")
	for _, link := range regexp.MustCompile(`(?:src|href)="([^"#]+)"`).FindAllStringSubmatch(string(page), -1) {
		_, err := node.Get(path.Join("/", link[1]))
		harness.Check(t, err)
	}
}

// freePorts returns an endpoint, and the variables that put a node there.
func freePorts(t *testing.T) (harness.Endpoint, []string) {
	addrs := harness.FreeAddrs(t, 4)
	return harness.Endpoint{AMQPAddr: addrs[0], HTTPAddr: addrs[1]}, []string{
		"WARREN_AMQP_ADDR=" + addrs[0], "WARREN_HTTP_ADDR=" + addrs[1], "WARREN_CLUSTER_ADDR=" + addrs[2], "WARREN_GOSSIP_ADDR=" + addrs[3],
	}
}

// requireWorking runs a binary in an empty folder.
func requireWorking(t *testing.T, binary, version string) {
	t.Helper()
	harness.Contains(t, harness.Run(t, binary, "version"), "warren "+version+" ")
	node, env := freePorts(t)
	cmd := exec.Command(binary, "serve")
	cmd.Dir, cmd.Env = t.TempDir(), env
	harness.Spawn(t, cmd)
	requireServing(t, node)
}

func TestDist(t *testing.T) {
	t.Parallel()
	dist := t.TempDir()
	harness.Output(t, shell(checkout, "make dist", "DIST="+dist, "VERSION="+candidate, "PLATFORMS=linux/"+runtime.GOARCH))
	name, deb := fmt.Sprintf("warren_%s_linux_%s", candidate, runtime.GOARCH), fmt.Sprintf("warren_%s_%s.deb", candidate, runtime.GOARCH)
	harness.Contains(t, harness.Output(t, shell(dist, "LC_ALL=C sha256sum --check SHA256SUMS")), name+".tar.gz: OK", deb+": OK")

	t.Run("archive", func(t *testing.T) {
		harness.Output(t, shell(dist, "tar -xzf "+name+".tar.gz"))
		requireWorking(t, filepath.Join(dist, name, "warren"), candidate)
	})
	t.Run("deb", func(t *testing.T) { testDeb(t, filepath.Join(dist, deb)) })
}

// testDeb installs the package on overlays that only its own commands see, so the machine stays as it is.
func testDeb(t *testing.T, deb string) {
	const overlays = `for dir in etc usr var; do
		mkdir -p $dir/upper $dir/work
		mount -t overlay -o lowerdir=/$dir,upperdir=$PWD/$dir/upper,workdir=$PWD/$dir/work overlay /$dir
	done
	mount -t tmpfs run /run
	`
	layers := t.TempDir()
	onOverlay := func(script string, env ...string) *exec.Cmd {
		return shell(layers, `exec unshare --mount sh -ec "$SCRIPT"`, append(env, "SCRIPT="+overlays+script)...)
	}
	harness.Output(t, onOverlay("dpkg --install "+deb))
	harness.Equal(t, "the package's version", harness.Output(t, onOverlay("dpkg-query -W -f '${Version}' warren")), strings.Replace(candidate, "-", "~", 1))
	harness.Equal(t, "systemd's remarks", harness.Output(t, onOverlay("systemd-analyze verify warren.service 2>&1")), "")

	node, env := freePorts(t)
	service := harness.Spawn(t, onOverlay(`setting() { sed -n "s/^$1=//p" /lib/systemd/system/warren.service; }
		install -d -m $(setting StateDirectoryMode) -o $(setting User) /var/lib/$(setting StateDirectory)
		cd /
		exec setpriv --reuid=$(setting User) --regid=$(setting User) --init-groups env $(setting Environment) $(setting ExecStart)`, env...))
	requireServing(t, node)
	service.Kill()

	harness.Output(t, onOverlay("dpkg --purge warren; test ! -e /usr/bin/warren; test -s /var/lib/warren/node.id"))
}

// Only what is committed is installed. Dependencies come from the module cache, and nothing from the network.
func TestGoInstallFromAGitURL(t *testing.T) {
	t.Parallel()
	dir, tag := t.TempDir(), "v"+candidate
	harness.Output(t, shell(checkout, fmt.Sprintf("git clone --quiet --bare . %[1]s/git; git -C %[1]s/git tag %[2]s HEAD", dir, tag)))
	harness.Output(t, shell(dir, "go install "+module+"/cmd/warren@"+tag,
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+dir+"/git.insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"GOPRIVATE="+module, "GONOPROXY="+module, "GOPROXY=file://"+harness.Run(t, "go", "env", "GOMODCACHE")+"/cache/download", "GOSUMDB=off",
		"GOBIN="+dir, "GOMODCACHE="+dir+"/modules",
		// As the archives are built, so that the build cache serves both.
		"CGO_ENABLED=0", "GOFLAGS=-trimpath -modcacherw"))
	requireWorking(t, dir+"/warren", tag)
}

func TestChangelogBeginsWithThisVersion(t *testing.T) {
	heading := harness.Run(t, "grep", "-m1", "^## [0-9]", checkout+"/CHANGELOG.md")
	harness.Equal(t, "the newest version", heading, "## "+harness.Run(t, checkout+"/deploy/version.sh"))
}
