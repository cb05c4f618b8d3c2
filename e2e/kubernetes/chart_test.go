//go:build deploy

package kubernetes

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/warrenmq/warren/e2e/harness"
)

const (
	release    = "warren"
	namespace  = "messaging"
	allOptions = "--values=testdata/all-options.yaml"
)

// object holds the fields of Kubernetes objects that the tests act on.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string][]byte
	Spec     struct {
		ClusterIP                string
		PublishNotReadyAddresses bool

		Replicas                         int
		ServiceName, PodManagementPolicy string
		Template                         podTemplate
		VolumeClaimTemplates             []object
	}
}

type podTemplate struct {
	Metadata struct{ Labels, Annotations map[string]string }
	Spec     struct {
		TerminationGracePeriodSeconds int
		SecurityContext               struct{ RunAsUser, RunAsGroup, FSGroup int }
		Containers                    []containerSpec
		Volumes                       []struct {
			Name   string
			Secret struct {
				SecretName  string
				DefaultMode os.FileMode
			}
		}
	}
}

type containerSpec struct {
	Image         string
	Command, Args []string
	Env           []struct {
		Name, Value string
		ValueFrom   struct{ FieldRef struct{ FieldPath string } }
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts []struct {
		Name, MountPath string
		ReadOnly        bool
	}
	StartupProbe, LivenessProbe, ReadinessProbe probe
}

type probe struct {
	HTTPGet        struct{ Path, Port, Scheme string }
	TimeoutSeconds int
}

func template(flags ...string) *exec.Cmd {
	return exec.Command("helm", slices.Concat([]string{"template", release, chartDir, "--namespace", namespace}, flags)...)
}

// parseObjects returns the objects of a manifest by KIND/NAME.
func parseObjects(t *testing.T, manifest string) map[string]object {
	t.Helper()
	objects := map[string]object{}
	for decoder := yaml.NewDecoder(strings.NewReader(manifest)); ; {
		var document map[string]any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return objects
		}
		harness.Check(t, err)
		// By way of JSON, which matches names in any case and decodes base64.
		text, err := json.Marshal(document)
		harness.Check(t, err)
		var o object
		harness.Check(t, json.Unmarshal(text, &o))
		objects[o.Kind+"/"+o.Metadata.Name] = o
	}
}

func TestChartPassesLint(t *testing.T) {
	t.Parallel()
	harness.Run(t, "helm", "lint", "--strict", chartDir)
	harness.Run(t, "helm", "lint", "--strict", chartDir, allOptions)
}

func TestChartRefusesMistakenValues(t *testing.T) {
	t.Parallel()
	for values, cause := range map[string]string{
		"replicaCount=5":              "replicaCount",
		"replicas=0":                  "minimum",
		"storage.size=10GB":           "/storage/size",
		"auth.username=guest":         "/auth/username",
		"tls.only=true":               "need tls.existingSecret",
		"serviceMonitor.enabled=true": "needs serviceMonitor.existingSecret",
		"definitions.json=x,definitions.existingSecret=y": "not both",
	} {
		out, err := template("--set", values).CombinedOutput()
		if err == nil || !strings.Contains(string(out), cause) {
			t.Errorf("--set %s: got %v and %.300q, want a refusal that names %q", values, err, out, cause)
		}
	}
}

func TestManifestsAreCurrentAndHoldNoSecret(t *testing.T) {
	t.Parallel()
	committed, err := os.ReadFile(deployDir + "/kustomize/warren.yaml")
	harness.Check(t, err)
	if harness.Output(t, exec.Command(deployDir+"/kustomize/generate.sh")) != string(committed) {
		t.Error("deploy/kustomize/warren.yaml is out of date: run make manifests")
	}
	for name, o := range parseObjects(t, string(committed)) {
		if o.Kind == "Secret" {
			t.Errorf("the manifests hold %s", name)
		}
	}
}
