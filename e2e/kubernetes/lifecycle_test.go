//go:build deploy

package kubernetes

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/e2e/harness"
)

func TestColdStartInAnyOrderBeforeNamesResolve(t *testing.T) {
	t.Parallel()
	for _, order := range [][]int{{2, 0, 1}, {4, 3, 1, 2, 0}} {
		t.Run(fmt.Sprint(len(order), "-pods"), func(t *testing.T) {
			s := install(t, fmt.Sprint("--set=replicas=", len(order)))
			c := startClients(s, order...)
			early, last := order[:len(order)-1], order[len(order)-1]
			s.dnsDown = true
			for _, ordinal := range early {
				p := s.create(ordinal, newAddress())
				harness.WaitFor(t, "a failed lookup", func() bool { return strings.Contains(p.process.Output(), "does not resolve") })
				p.requireWaiting()
			}
			s.dnsDown = false
			s.create(last, newAddress())
			s.awaitReady()
			requireMembers(s, len(order))
			c.finish()
		})
	}
}

func TestPodsComeBackOnNewAddresses(t *testing.T) {
	t.Parallel()
	s, c := installReady(t)

	t.Log("one pod is deleted")
	s.delete(0)
	c.advance()
	s.reconcile()

	t.Log("one pod's host is lost")
	s.crash(1)
	c.advance()
	s.reconcile()

	t.Log("all hosts are lost, and the first pod back has to wait")
	s.crash(0, 1, 2)
	s.create(2, newAddress()).requireWaiting()
	s.reconcile()
	c.advance()

	t.Log("all pods are deleted, and get each other's addresses")
	addresses := []address{s.pods[1].address, s.pods[2].address, s.pods[0].address}
	s.delete(0, 1, 2)
	for ordinal, a := range addresses {
		s.create(ordinal, a)
	}
	s.awaitReady()
	c.finish()
}

// Only the readiness probe stands between one loss and the next, so it must mean "has caught up".
func TestEveryVolumeIsLostInTurn(t *testing.T) {
	t.Parallel()
	s, c := installReady(t)
	for ordinal := range 3 {
		s.crash(ordinal)
		harness.Check(t, os.RemoveAll(s.claimsOf(ordinal)))
		s.reconcile()
	}
	requireMembers(s, 3)
	c.finish()
}

func TestRollingUpdateToAHigherFormatLevel(t *testing.T) {
	t.Parallel()
	const next = "--set=image.tag=" + nextTag
	pull(t, nextTag)
	s, c := installReady(t)

	t.Log("an update that has reached two pods is rolled back")
	s.render(next)
	s.replace(2).awaitReady()
	s.replace(1).awaitReady()
	harness.Contains(t, s.pods[1].exec("warren", "version"), fmt.Sprint("format ", cluster.FormatLevel+1))
	c.advance()
	s.upgrade()

	t.Log("after a whole update, the old version is refused by name")
	s.upgrade(next)
	c.advance()
	s.render()
	old := s.replace(2)
	harness.Equal(t, "the old version's exit code", old.process.Wait(), 1)
	harness.Contains(t, old.process.Output(), fmt.Sprint("format ", cluster.FormatLevel+1))
	s.crash(2)
	s.upgrade(next)
	c.finish()
}

func TestThreeToFiveToThreeReplicas(t *testing.T) {
	t.Parallel()
	const five = "--set=replicas=5"
	s, c := installReady(t)
	first := s.pods[0]
	s.upgrade(five)
	harness.Equal(t, "the first pod was left running", s.pods[0] == first, true)
	requireMembers(s, 5)
	c.add(3, 4)
	c.advance()

	t.Log("replicas is lowered without the removal, and raised again")
	s.upgrade()
	s.upgrade(five)
	c.advance()

	t.Log("the documented way")
	first.exec("warren", "node", "remove", "warren-4", "warren-3")
	s.pods[4].requireWaiting()
	s.upgrade()
	requireMembers(s, 3)
	c.advance()

	t.Log("the removed pods return with their old volumes")
	s.upgrade(five)
	requireMembers(s, 5)
	c.finish()
}

func TestOneReplicaGrowsToThree(t *testing.T) {
	t.Parallel()
	s := install(t, "--set=replicas=1")
	s.reconcile()
	c := startClients(s, 0)
	c.advance()
	s.upgrade()
	requireMembers(s, 3)
	s.crash(0)
	harness.Check(t, os.RemoveAll(s.claimsOf(0)))
	s.reconcile()
	c.finish()
}

// requireMembers requires that the first count pods, and no others, are one cluster.
func requireMembers(s *statefulSet, count int) {
	s.t.Helper()
	var want []string
	for ordinal := range count {
		want = append(want, s.podName(ordinal))
	}
	listed := regexp.MustCompile(`(?m)^warren-\d+`).FindAllString(s.pods[0].exec("warren", "node", "list"), -1)
	harness.Equal(s.t, "the members", slices.Sorted(slices.Values(listed)), want)
}
