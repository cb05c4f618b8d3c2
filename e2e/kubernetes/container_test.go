//go:build deploy

package kubernetes

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

const (
	readOnly  = "ro"
	readWrite = "rw"
)

var lastAddress, lastNamespace atomic.Int32

// address is the last part of an IP address on the bridge.
type address int32

func newAddress() address { return address(lastAddress.Add(1) + 1) }

func (a address) String() string { return fmt.Sprint(subnet, int32(a)) }

// container runs commands in an image, with a read-only root, and a network namespace,
// host name and hosts file of its own. It has no DNS server.
type container struct {
	t        *testing.T
	image    *image
	hostname string
	address  address
	user     string // UID:GID
	groups   string
	env      []string
	process  *harness.Process

	namespace string // empty once it is unplugged
	hostsFile string
	mounts    []string // shell commands
}

func newContainer(t *testing.T, img *image, hostname string, a address) *container {
	t.Helper()
	c := &container{
		t: t, image: img, hostname: hostname, address: a, user: img.User, env: slices.Clone(img.Env),
		namespace: fmt.Sprint("pod", lastNamespace.Add(1)), hostsFile: writeFile(t, "hosts", ""),
	}
	// The MAC address follows from the IP address, so ARP caches stay right when one is reused.
	harness.Run(t, "sh", "-ec", fmt.Sprintf(`ip netns add %[1]s
		ip link add %[1]s master %[2]s up type veth peer eth0 address 02:00:00:00:00:%02[3]x netns %[1]s
		ip -n %[1]s link set lo up; ip -n %[1]s link set eth0 up
		ip -n %[1]s address add %[4]s/24 dev eth0
		ip -n %[1]s route add default via %[5]s`, c.namespace, bridge, int32(a), a, gateway))
	t.Cleanup(c.unplug)
	c.mount(c.hostsFile, "/etc/hosts", readOnly)
	c.mount("/proc", "/proc", readOnly)
	return c
}

// unplug takes the address off the network. Its peers hear nothing more, not even a reset.
func (c *container) unplug() {
	if c.namespace != "" {
		harness.Run(c.t, "ip", "link", "delete", c.namespace)
		harness.Run(c.t, "ip", "netns", "delete", c.namespace)
		c.namespace = ""
	}
}

func (c *container) mount(source, target, mode string) {
	c.t.Helper()
	target = filepath.Join(c.image.root, target)
	info, err := os.Stat(source)
	harness.Check(c.t, err)
	if info.IsDir() {
		harness.Check(c.t, os.MkdirAll(target, 0o755))
	} else {
		harness.Check(c.t, os.MkdirAll(filepath.Dir(target), 0o755))
		harness.Check(c.t, os.WriteFile(target, nil, 0o644))
	}
	c.mounts = append(c.mounts, fmt.Sprintf("mount --bind -o %s %q %q", mode, source, target))
}

// mountNamedVolume mounts a copy of the image's folder, as Docker does with a new volume.
func (c *container) mountNamedVolume(target string) {
	volume := c.t.TempDir() + "/volume"
	harness.Run(c.t, "cp", "-a", c.image.root+target, volume)
	c.mount(volume, target, readWrite)
}

// setHosts gives the container all the names that resolve, each line an address and a name.
func (c *container) setHosts(lines []string) {
	harness.Check(c.t, os.WriteFile(c.hostsFile, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
}

// command ends in a chain of execs, so its signals go straight to the program.
func (c *container) command(line ...string) *exec.Cmd {
	chroot, err := exec.LookPath("chroot")
	harness.Check(c.t, err)
	setup := slices.Concat(
		[]string{"hostname " + c.hostname, fmt.Sprintf("mount --bind -o ro %[1]q %[1]q", c.image.root)},
		c.mounts, []string{`exec env -i "$@"`})
	return exec.Command("ip", slices.Concat(
		[]string{"netns", "exec", c.namespace, "unshare", "--uts", "sh", "-ec", strings.Join(setup, "\n"), "sh"},
		c.env, []string{chroot, "--userspec=" + c.user, "--groups=" + c.groups, c.image.root},
		line)...)
}

func (c *container) start(line ...string) { c.process = harness.Spawn(c.t, c.command(line...)) }

// exec is docker exec or kubectl exec.
func (c *container) exec(line ...string) string {
	c.t.Helper()
	process := harness.Spawn(c.t, c.command(line...))
	harness.Equal(c.t, fmt.Sprint("the exit code of ", line), process.Wait(), 0)
	return process.Output()
}

func (c *container) endpoint() harness.Endpoint {
	return harness.Endpoint{Name: c.hostname, AMQPAddr: c.address.String() + ":5672", HTTPAddr: c.address.String() + ":15672"}
}
