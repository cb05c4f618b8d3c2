package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/proto/clusterpb"
)

const (
	// soleFounderWait is several times as long as the others take to call a founder that has come back.
	soleFounderWait = 3 * time.Second
	// claimLasts outlasts a stall of the nodes that call.
	claimLasts = 10 * time.Second
)

// takePart makes this node a member, and keeps it one.
func (c *Cluster) takePart(ctx context.Context) {
	if c.ID() == "" {
		if err := c.findCluster(ctx); err != nil {
			c.stop(err)
			return
		}
	}
	c.keepSession(ctx)
}

// findCluster joins the cluster that a visible node belongs to, or founds one.
// It never founds on a timeout: a founder that does not answer may hold data.
func (c *Cluster) findCluster(ctx context.Context) error {
	if damage := c.folder.unidentified(); damage != nil && len(c.config.Peers) == 0 {
		return fmt.Errorf("%w, and there are no peers to rebuild this node from: run `warren recover`", damage)
	}
	var failure error
	var remind reminder
	began := time.Now()
	err := c.until(ctx, func() (done bool) {
		answers := c.probeMembers(ctx)
		founders, missing := c.presentFounders(answers)
		switch id := clusterOf(answers, founders); {
		case id != "":
			done, failure = c.adopt(ctx, id)
		case len(missing) == 0 && len(founders) == 1 && c.mayYetBeFound(began):
			if remind.due() {
				c.logger.Info("waiting for gossip with the cluster that knows this node")
			}
		case len(missing) == 0:
			done, failure = c.foundIfFirst(answers, founders)
		case remind.due():
			c.logger.Info("waiting for all founders before forming a cluster", "missing", missing)
		}
		return done || failure != nil
	})
	if err != nil {
		return err
	}
	return failure
}

// mayYetBeFound reports whether a sole founder should wait for nodes that joined it
// before it lost its disk. It has no address of theirs, so they must come to it.
func (c *Cluster) mayYetBeFound(since time.Time) bool {
	meantToGrow := len(c.config.Peers) > 0 || len(c.config.Secret) > 0
	return meantToGrow && time.Since(since) < soleFounderWait || c.transport.ClaimedWithin(claimLasts) ||
		slices.ContainsFunc(c.members(), func(a *clusterpb.Announcement) bool { return a.ClusterId != "" })
}

// presentFounders returns, by process id, the founders that are this process or have just answered.
func (c *Cluster) presentFounders(answers []*clusterpb.ProbeResponse) (founders map[uint64]string, missing []string) {
	if len(c.config.Peers) == 0 {
		return map[uint64]string{c.self.Id: c.Name()}, nil
	}
	founders = map[uint64]string{}
	for _, peer := range c.config.Peers {
		// A name that stands for several nodes may not stand for all of them yet.
		found := c.gossip.Load().At(peer)
		if len(found) == 1 && (found[0].Process.Id == c.self.Id || slices.ContainsFunc(answers, func(a *clusterpb.ProbeResponse) bool {
			return a.Announcement.Process.Id == found[0].Process.Id
		})) {
			founders[found[0].Process.Id] = found[0].Process.Node
		} else {
			missing = append(missing, peer)
		}
	}
	return founders, missing
}

// clusterOf returns the cluster of a founder, or else that of any other node.
func clusterOf(answers []*clusterpb.ProbeResponse, founders map[uint64]string) (id string) {
	for _, answer := range answers {
		if a := answer.Announcement; a.ClusterId != "" && (id == "" || founders[a.Process.Id] != "") {
			id = a.ClusterId
		}
	}
	return id
}

func (c *Cluster) foundIfFirst(answers []*clusterpb.ProbeResponse, founders map[uint64]string) (done bool, err error) {
	names := slices.Sorted(maps.Values(founders))
	if len(slices.Compact(slices.Clone(names))) < len(names) {
		return false, fmt.Errorf("the founders are named %q: give each its own --name", names)
	}
	if damage := c.folder.unidentified(); damage != nil {
		return false, fmt.Errorf("%w, and no peer holds a cluster to rebuild this node from: run `warren recover`", damage)
	}
	if founders[c.self.Id] != names[0] || slices.ContainsFunc(answers, (*clusterpb.ProbeResponse).GetUnidentified) {
		return false, nil
	}
	c.founders.Store(uint32(len(names)))
	id := rand.Text()
	c.logger.Info("founding a cluster", "cluster", id, "founders", names)
	return true, c.enter(id, true)
}

func (c *Cluster) adopt(ctx context.Context, id string) (done bool, err error) {
	if damage := c.folder.unidentified(); damage != nil {
		if !c.worksWithoutUs(ctx, metadataGroup) {
			return false, nil
		}
		c.logger.Warn("setting all replicas aside to rebuild this node", "cause", damage)
		groups, err := c.folder.groups()
		for i := 0; err == nil && i < len(groups); i++ {
			err = c.folder.setAside(groups[i])
		}
		if err != nil {
			return false, err
		}
	}
	c.logger.Info("joining a cluster", "cluster", id)
	return true, c.enter(id, false)
}

// enter makes the metadata replica before it records the cluster id. A folder
// without an id has served nobody, so a crash in between only means starting over.
func (c *Cluster) enter(id string, founding bool) error {
	if err := c.folder.discard(metadataGroup); err != nil {
		return err
	}
	store, err := c.createStore(metadataGroup)
	if err != nil {
		return err
	}
	if founding {
		if err := makeSoleVoter(store); err != nil {
			return err
		}
	}
	if err := c.folder.update(func(identity *clusterpb.Identity) { identity.ClusterId = id }); err != nil {
		return err
	}
	c.transport.SetClusterID(id)
	c.gossip.Load().SetClusterID(id)
	return c.startReplica(metadataGroup, store, nil)
}
