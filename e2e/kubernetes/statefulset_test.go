//go:build deploy

package kubernetes

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

// statefulSet plays the StatefulSet controller and the cluster's DNS for the rendered chart.
type statefulSet struct {
	object
	t             *testing.T
	claims        string
	secrets       map[string]map[string][]byte
	zones         map[int]string
	clusterDomain string
	dnsDown       bool

	mu   sync.Mutex   // lets clients read what the test's goroutine writes
	pods map[int]*pod // by ordinal
}

// install renders the chart, and creates no pod yet.
func install(t *testing.T, flags ...string) *statefulSet {
	t.Helper()
	s := &statefulSet{t: t, claims: t.TempDir(), secrets: map[string]map[string][]byte{}, pods: map[int]*pod{}}
	s.render(flags...)
	return s
}

// installReady returns three ready pods with clients at work.
func installReady(t *testing.T) (*statefulSet, *clients) {
	t.Helper()
	s := install(t)
	s.reconcile()
	c := startClients(s, 0, 1, 2)
	c.advance()
	return s, c
}

// render keeps the secrets that exist, as the chart does when it can look them up.
func (s *statefulSet) render(flags ...string) {
	s.t.Helper()
	objects := parseObjects(s.t, harness.Output(s.t, template(flags...)))
	for _, o := range objects {
		if o.Kind == "Secret" && s.secrets[o.Metadata.Name] == nil {
			s.secrets[o.Metadata.Name] = o.Data
		}
	}
	s.object = objects["StatefulSet/"+release]
	// Only with these does Kubernetes start pods, and name them, before any is ready.
	headless := objects["Service/"+s.Spec.ServiceName].Spec
	harness.Equal(s.t, "podManagementPolicy", s.Spec.PodManagementPolicy, "Parallel")
	harness.Equal(s.t, "the headless service's clusterIP", headless.ClusterIP, "None")
	harness.Equal(s.t, "publishNotReadyAddresses", headless.PublishNotReadyAddresses, true)
}

// upgrade is helm upgrade --wait.
func (s *statefulSet) upgrade(flags ...string) {
	s.t.Helper()
	s.render(flags...)
	s.reconcile()
}

// reconcile scales, and then replaces outdated pods from the last to the first, each when all are ready.
func (s *statefulSet) reconcile() {
	s.t.Helper()
	s.scale()
	s.awaitReady()
	for ordinal := s.Spec.Replicas - 1; ordinal >= 0; ordinal-- {
		if !reflect.DeepEqual(s.pods[ordinal].template, s.Spec.Template) {
			s.replace(ordinal).awaitReady()
		}
	}
}

// scale deletes the surplus pods together, and creates the missing ones.
func (s *statefulSet) scale() {
	s.t.Helper()
	s.delete(slices.DeleteFunc(slices.Collect(maps.Keys(s.pods)), func(ordinal int) bool { return ordinal < s.Spec.Replicas })...)
	for ordinal := range s.Spec.Replicas {
		if s.pods[ordinal] == nil {
			s.create(ordinal, newAddress())
		}
	}
}

func (s *statefulSet) awaitReady() {
	s.t.Helper()
	for _, p := range s.pods {
		p.awaitReady()
	}
}

func (s *statefulSet) podName(ordinal int) string {
	return fmt.Sprintf("%s-%d", s.Metadata.Name, ordinal)
}

func (s *statefulSet) claimsOf(ordinal int) string {
	return filepath.Join(s.claims, s.podName(ordinal))
}

func (s *statefulSet) create(ordinal int, a address) *pod {
	s.t.Helper()
	p := s.newPod(ordinal, a)
	s.mu.Lock()
	s.pods[ordinal] = p
	s.mu.Unlock()
	s.publishNames()
	return p
}

func (s *statefulSet) replace(ordinal int) *pod {
	s.t.Helper()
	s.delete(ordinal)
	return s.create(ordinal, newAddress())
}

// delete is kubectl delete pod.
func (s *statefulSet) delete(ordinals ...int) {
	s.t.Helper()
	for _, ordinal := range ordinals {
		s.pods[ordinal].process.Signal(syscall.SIGTERM)
	}
	for _, ordinal := range ordinals {
		s.pods[ordinal].awaitCleanExit()
	}
	s.crash(ordinals...)
}

// crash is the loss of the pods' hosts: nobody is told.
func (s *statefulSet) crash(ordinals ...int) {
	s.t.Helper()
	for _, ordinal := range ordinals {
		s.pods[ordinal].unplug()
	}
	for _, ordinal := range ordinals {
		s.pods[ordinal].process.Kill()
		s.mu.Lock()
		delete(s.pods, ordinal)
		s.mu.Unlock()
	}
	s.publishNames()
}

// publishNames writes each pod's hosts file. A pod knows its own name even without DNS.
func (s *statefulSet) publishNames() {
	for _, reader := range s.pods {
		var lines []string
		for _, p := range s.pods {
			if !s.dnsDown || p == reader {
				lines = append(lines, fmt.Sprintf("%s %s.%s.%s.svc.%s",
					p.address, p.hostname, s.Spec.ServiceName, namespace, cmp.Or(s.clusterDomain, "cluster.local")))
			}
		}
		reader.setHosts(lines)
	}
}

// readyPod is the client service: it returns a pod only if it is ready.
func (s *statefulSet) readyPod(ordinal int) *pod {
	s.mu.Lock()
	p := s.pods[ordinal]
	s.mu.Unlock()
	if p == nil || p.try(p.spec.ReadinessProbe) != nil {
		return nil
	}
	return p
}
