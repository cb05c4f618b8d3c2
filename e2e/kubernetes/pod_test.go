//go:build deploy

package kubernetes

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/e2e/harness"
)

var variableReference = regexp.MustCompile(`\$\((\w+)\)`)

// pod is what a kubelet makes of a pod template.
type pod struct {
	*container
	template  podTemplate
	spec      containerSpec
	variables map[string]string
}

func (s *statefulSet) newPod(ordinal int, a address) *pod {
	s.t.Helper()
	template := s.Spec.Template
	spec, security := template.Spec.Containers[0], template.Spec.SecurityContext
	_, tag, _ := strings.Cut(spec.Image, ":")
	p := &pod{newContainer(s.t, pull(s.t, tag), s.podName(ordinal), a), template, spec, map[string]string{}}
	p.user, p.groups = fmt.Sprintf("%d:%d", security.RunAsUser, security.RunAsGroup), fmt.Sprint(security.FSGroup)

	fields := map[string]string{
		"metadata.name": p.hostname, "metadata.namespace": namespace, "status.podIP": a.String(),
		"metadata.labels['topology.kubernetes.io/zone']": s.zones[ordinal],
	}
	for _, variable := range spec.Env {
		value, known := fields[variable.ValueFrom.FieldRef.FieldPath]
		if !known {
			value = p.expand(variable.Value)
		}
		p.variables[variable.Name], p.env = value, append(p.env, variable.Name+"="+value)
	}
	volumes := s.volumes(ordinal)
	for _, m := range spec.VolumeMounts {
		mode := readWrite
		if m.ReadOnly {
			mode = readOnly
		}
		p.mount(volumes[m.Name], m.MountPath, mode)
	}
	p.start(slices.Concat(spec.Command, spec.Args)...)
	return p
}

// expand fills in the variables that were defined earlier.
func (p *pod) expand(text string) string {
	return variableReference.ReplaceAllStringFunc(text, func(reference string) string {
		return p.variables[strings.Trim(reference, "$()")]
	})
}

// volumes returns a pod's folders by name. They belong to root, and only fsGroup opens them to the pod.
func (s *statefulSet) volumes(ordinal int) map[string]string {
	s.t.Helper()
	spec, volumes := s.Spec.Template.Spec, map[string]string{}
	share := func(path string, mode os.FileMode) {
		harness.Check(s.t, os.Chown(path, 0, spec.SecurityContext.FSGroup))
		harness.Check(s.t, os.Chmod(path, mode))
	}
	for _, claim := range s.Spec.VolumeClaimTemplates {
		dir := filepath.Join(s.claimsOf(ordinal), claim.Metadata.Name)
		harness.Check(s.t, os.MkdirAll(dir+"/lost+found", 0o700))
		share(dir, os.ModeSetgid|0o770)
		volumes[claim.Metadata.Name] = dir
	}
	for _, volume := range spec.Volumes {
		dir := s.t.TempDir()
		for key, value := range s.secrets[volume.Secret.SecretName] {
			harness.Check(s.t, os.WriteFile(filepath.Join(dir, key), value, 0))
			share(filepath.Join(dir, key), volume.Secret.DefaultMode)
		}
		share(dir, 0o755)
		volumes[volume.Name] = dir
	}
	return volumes
}

// port returns the address of a named port, or "" if the pod has none of that name.
func (p *pod) port(name string) string {
	for _, port := range p.spec.Ports {
		if port.Name == name {
			return fmt.Sprintf("%s:%d", p.address, port.ContainerPort)
		}
	}
	return ""
}

// A kubelet neither checks certificates nor keeps connections.
var probeTransport = &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}

func (p *pod) try(check probe) error {
	client := http.Client{Transport: probeTransport, Timeout: time.Duration(check.TimeoutSeconds) * time.Second}
	response, err := client.Get(strings.ToLower(check.HTTPGet.Scheme) + "://" + p.port(check.HTTPGet.Port) + check.HTTPGet.Path)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s: %s: %s", p.hostname, check.HTTPGet.Path, response.Status)
	}
	return nil
}

func (p *pod) await(check probe) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		if !p.process.Running() {
			p.t.Fatalf("%s has exited", p.hostname)
		}
		return p.try(check)
	})
}

func (p *pod) awaitReady() {
	p.t.Helper()
	p.await(p.spec.ReadinessProbe)
}

// requireWaiting requires a pod that gets no clients, and that the kubelet would leave alone.
func (p *pod) requireWaiting() {
	p.t.Helper()
	p.await(p.spec.StartupProbe)
	harness.WaitFor(p.t, p.hostname+" to be unready", func() bool { return p.try(p.spec.ReadinessProbe) != nil })
	harness.Check(p.t, p.try(p.spec.LivenessProbe))
}

// awaitCleanExit allows the grace period.
func (p *pod) awaitCleanExit() {
	p.t.Helper()
	grace := time.Duration(p.template.Spec.TerminationGracePeriodSeconds) * time.Second
	harness.Equal(p.t, "the exit code of "+p.hostname, p.process.WaitUpTo(grace), 0)
}
