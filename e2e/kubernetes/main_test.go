//go:build deploy

// Package kubernetes tests the chart, the image and the Compose file with the real parts
// that run without a container engine. It needs Linux, root and the tools of install.sh.
package kubernetes

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
)

const (
	deployDir = "../../deploy"
	chartDir  = deployDir + "/helm/warren"

	isolatedVariable = "WARREN_TEST_ISOLATED"
	bridge           = "pods"
	subnet           = "10.77.0."
	gateway          = subnet + "1"
)

// scratch holds the images.
var scratch string

func TestMain(m *testing.M) {
	if err := isolate(); err != nil {
		fmt.Fprintln(os.Stderr, "these tests need root, unshare and ip:", err)
		os.Exit(1)
	}
	var err error
	if scratch, err = os.MkdirTemp("", "warren-images-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// isolate starts the tests again in a network with no way out, so that no packet for a pod's
// old address leaves the machine, and no link, mount or namespace outlives them.
func isolate() error {
	if os.Getenv(isolatedVariable) != "" {
		return nil
	}
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return err
	}
	setup := fmt.Sprintf(`mkdir -p /run/netns; mount -t tmpfs netns /run/netns
		ip link set lo up
		ip link add %[1]s address 02:00:00:00:00:01 up type bridge
		ip address add %[2]s/24 dev %[1]s
		exec "$@"`, bridge, gateway)
	line := slices.Concat([]string{unshare, "--net", "--mount", "sh", "-ec", setup, "sh"}, os.Args)
	return syscall.Exec(unshare, line, append(os.Environ(), isolatedVariable+"=1"))
}
