//go:build deploy

package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

// The package's settings, all uncommented, on machines that know their own name as 127.0.1.1, as Debian's do.
func TestPackagedSettingsFormACluster(t *testing.T) {
	t.Parallel()
	settings := strings.Fields(harness.Run(t, "sed", "-n", "s/^#WARREN_/WARREN_/p", deployDir+"/systemd/warren.env"))
	var machines []*container
	var hosts []string
	for i := range 3 {
		m := newContainer(t, pull(t, version(t)), fmt.Sprint("mq", i+1), newAddress())
		m.env = append(m.env, settings...)
		m.mount(writeFile(t, "secret", "the secret of three machines\n"), "/etc/warren/cluster-secret", readOnly)
		m.mount(writeFile(t, "password", "chosen\n"), "/etc/warren/password", readOnly)
		m.mountNamedVolume("/var/lib/warren")
		machines, hosts = append(machines, m), append(hosts, fmt.Sprintf("%s %s.example.com", m.address, m.hostname))
	}
	for i, m := range machines {
		own := slices.Clone(hosts)
		own[i] = strings.Replace(own[i], m.address.String(), "127.0.1.1", 1)
		m.setHosts(own)
		m.start("warren", "serve")
	}
	for _, m := range machines {
		harness.Eventually(t, m.endpoint().Ready)
	}
	listed := machines[0].exec("warren", "node", "list", "--api-user=admin", "--api-pass-file=/etc/warren/password")
	harness.Contains(t, listed, "mq1", "mq2", "mq3")
}
