//go:build deploy

package kubernetes

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

// Compose reads the file, and the test runs the services as it describes them.
func TestComposeFileFormsACluster(t *testing.T) {
	t.Parallel()
	var project struct {
		Services map[string]struct {
			Hostname         string
			Environment      map[string]string
			Secrets, Volumes []struct{ Source, Target string }
		}
	}
	config := harness.Run(t, "docker-compose", "-f", deployDir+"/compose/compose.yaml", "config", "--format=json")
	harness.Check(t, json.Unmarshal([]byte(config), &project))
	harness.Equal(t, "services", len(project.Services), 3)

	img := pull(t, version(t))
	var containers []*container
	var hosts []string
	for name, service := range project.Services {
		c := newContainer(t, img, service.Hostname, newAddress())
		for variable, value := range service.Environment {
			c.env = append(c.env, variable+"="+value)
		}
		for _, secret := range service.Secrets {
			c.mount(writeFile(t, secret.Source, "the-text-of-"+secret.Source+"\n"), secret.Target, readOnly)
		}
		for _, volume := range service.Volumes {
			c.mountNamedVolume(volume.Target)
		}
		containers, hosts = append(containers, c), append(hosts, c.address.String()+" "+name)
	}
	for _, c := range containers {
		c.setHosts(hosts)
		c.start(slices.Concat(img.Entrypoint, img.Cmd)...)
	}
	for _, c := range containers {
		harness.Eventually(t, c.endpoint().Ready)
	}
	connect := func(c *container) *harness.Client {
		return harness.Connect(t, strings.Replace(c.endpoint().URL(), "guest:guest", "admin:the-text-of-password", 1))
	}
	publisher := connect(containers[0])
	publisher.DeclareQueue("q", nil)
	publisher.Put("q", "across nodes")
	connect(containers[2]).Drain("q", "across nodes")
	harness.Contains(t, containers[1].exec("warren", "node", "list"), "warren-1", "warren-2", "warren-3")
}
