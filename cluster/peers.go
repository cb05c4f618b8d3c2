package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/clusterpb"
)

// probeTimeout is how long a process may take to say who it is.
const probeTimeout = time.Second

// members returns the other processes known from gossip, but for those of other clusters.
func (c *Cluster) members() []*clusterpb.Announcement {
	members := c.gossip.Load()
	if members == nil {
		return nil
	}
	id := c.ID()
	return slices.DeleteFunc(members.Members(), func(a *clusterpb.Announcement) bool {
		return id != "" && a.ClusterId != "" && a.ClusterId != id
	})
}

// newestProcess finds a node without the metadata's help, because after a move
// of all nodes there is no majority to record their new addresses. A blank
// process never displaces a member: it may only be using the same name.
func (c *Cluster) newestProcess(node string) *clusterpb.Process {
	member := c.machine.Roster().Node(node).GetProcess()
	var blank *clusterpb.Process
	for _, a := range c.members() {
		newest := &member
		if a.ClusterId == "" {
			newest = &blank
		}
		if a.Process.Node == node && a.Process.StartedUnixNanos > (*newest).GetStartedUnixNanos() {
			*newest = a.Process
		}
	}
	if member == nil {
		return blank
	}
	return member
}

func (c *Cluster) resolve(node string) (string, bool) {
	process := c.newestProcess(node)
	return process.GetClusterAddr(), process != nil
}

func (c *Cluster) wantedPeers() []string {
	return slices.Concat(c.config.Peers, c.folder.identity().Peers)
}

// peerNames lists the other nodes that are members or may be about to become one.
func (c *Cluster) peerNames() (names []string) {
	for _, node := range c.machine.Roster().Nodes {
		names = append(names, node.Process.Node)
	}
	for _, a := range c.members() {
		names = append(names, a.Process.Node)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == c.Name() })
}

// followPeers tells the layers below who the peers are, and remembers them for the next start.
func (c *Cluster) followPeers(ctx context.Context) {
	var known []string
	c.repeat(ctx, func(context.Context) (more bool) {
		peers := c.peerNames()
		c.host.SetPeers(peers)
		for _, node := range known {
			if !slices.Contains(peers, node) {
				c.transport.Forget(node)
			}
		}
		known = peers
		err := c.checkNotForeign()
		if roster := c.currentRoster(); roster != nil {
			err = c.folder.update(func(identity *clusterpb.Identity) { remember(identity, roster) })
		}
		if err != nil {
			c.stop(err)
		}
		return false
	})
}

// remember notes what a node must know before it can read the metadata.
func remember(identity *clusterpb.Identity, roster *meta.Roster) {
	identity.FormatLevel, identity.Peers = roster.FormatLevel, nil
	identity.StartedUnixNanos = roster.Node(identity.Node).GetProcess().GetStartedUnixNanos()
	for _, node := range roster.Nodes {
		if node.Process.Node != identity.Node {
			identity.Peers = append(identity.Peers, node.Process.GossipAddr)
		}
	}
}

// checkNotForeign refuses a folder when most of the founders belong to one other cluster.
func (c *Cluster) checkNotForeign() error {
	ours := c.ID()
	if ours == "" || c.Session() != 0 {
		return nil
	}
	founders := map[string]int{}
	for _, peer := range c.config.Peers {
		for _, a := range c.gossip.Load().At(peer) {
			if founders[a.ClusterId]++; a.ClusterId != "" && a.ClusterId != ours && founders[a.ClusterId] > len(c.config.Peers)/2 {
				return fmt.Errorf("the data folder %s belongs to cluster %s, but the peers belong to cluster %s: choose another --data-dir, or empty this one to join them",
					c.folder.dir, ours, a.ClusterId)
			}
		}
	}
	return nil
}

// probe asks processes directly and at the same time. An answer is nil if that very process gave none.
func (c *Cluster) probe(ctx context.Context, processes []*clusterpb.Process) []*clusterpb.ProbeResponse {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	answers := make([]*clusterpb.ProbeResponse, len(processes))
	var calls sync.WaitGroup
	for i, process := range processes {
		calls.Go(func() {
			conn, err := c.transport.DialAddr(process.GetClusterAddr())
			if err != nil {
				return
			}
			defer conn.Close()
			answer, err := clusterpb.NewControlClient(conn).Probe(ctx, &clusterpb.Empty{})
			if err == nil && answer.Announcement.GetProcess().GetId() == process.Id {
				answers[i] = answer
			}
		})
	}
	calls.Wait()
	return answers
}

// probeMembers returns the answers of the processes known from gossip.
func (c *Cluster) probeMembers(ctx context.Context) []*clusterpb.ProbeResponse {
	var processes []*clusterpb.Process
	for _, a := range c.members() {
		processes = append(processes, a.Process)
	}
	return slices.DeleteFunc(c.probe(ctx, processes), func(answer *clusterpb.ProbeResponse) bool { return answer == nil })
}

func (s service) Probe(context.Context, *clusterpb.Empty) (*clusterpb.ProbeResponse, error) {
	return &clusterpb.ProbeResponse{
		Announcement: &clusterpb.Announcement{Process: s.c.self, ClusterId: s.c.ID()},
		LostGroups:   s.c.replicas.lostGroups(),
		Unidentified: s.c.folder.unidentified() != nil,
	}, nil
}
