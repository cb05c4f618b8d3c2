package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/clusterpb"
	"github.com/warrenmq/warren/proto/metapb"
	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/replica"
)

// Recovery rebuilds a cluster that has lost its majority from the data folders that are left.
type Recovery struct {
	// Survivors are the nodes whose folders were given. LostNodes are the other members.
	Survivors, LostNodes []string
	// Metadata is the survivor with the newest metadata.
	Metadata string
	Shards   []RecoveredShard
	// Damage lists the files that cannot be used.
	Damage []error

	folders map[string]*folder // by node
	best    map[uint64]*copyOf // by group
	stores  []*replica.Store
	machine *meta.Machine
}

// RecoveredShard says what becomes of a shard.
type RecoveredShard struct {
	ID     uint64
	Queues int
	// From is the survivor with the newest copy. Without one, the shard's queues come back empty.
	From string
}

// copyOf is a healthy replica and the end of its log.
type copyOf struct {
	node        string
	store       *replica.Store
	index, term uint64
}

// PlanRecovery locks and reads the folders of stopped nodes, and says what can be saved.
func PlanRecovery(ctx context.Context, dirs []string) (*Recovery, error) {
	r := &Recovery{folders: map[string]*folder{}, best: map[uint64]*copyOf{}, machine: meta.New()}
	if err := r.plan(ctx, dirs); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Recovery) plan(ctx context.Context, dirs []string) error {
	for _, dir := range dirs {
		if err := r.read(ctx, dir); err != nil {
			return err
		}
	}
	metadata := r.best[metadataGroup]
	if metadata == nil {
		return errors.Join(append(r.Damage, errors.New("no folder holds a healthy copy of the metadata"))...)
	}
	if err := replay(metadata, r.machine); err != nil {
		return err
	}
	r.Metadata, r.Survivors = metadata.node, slices.Sorted(maps.Keys(r.folders))
	roster, queues := r.machine.Roster(), r.machine.QueueCounts()
	for _, name := range r.Survivors {
		if roster.Node(name) == nil {
			return fmt.Errorf("node %q is not a member of the cluster: leave its folder out", name)
		}
	}
	for _, node := range roster.Nodes {
		if r.folders[node.Process.Node] == nil {
			r.LostNodes = append(r.LostNodes, node.Process.Node)
		}
	}
	for _, shard := range roster.Shards {
		recovered := RecoveredShard{ID: shard.Id, Queues: queues[shard.Id]}
		if kept := r.best[shard.Id]; kept != nil {
			recovered.From = kept.node
		}
		r.Shards = append(r.Shards, recovered)
	}
	return nil
}

func (r *Recovery) read(ctx context.Context, dir string) error {
	if groups, err := (&folder{dir: dir}).groups(); err != nil || len(groups) == 0 {
		return cmp.Or(err, fmt.Errorf("%s holds no Warren data", dir))
	}
	f, err := lockFolder(dir)
	if err != nil {
		return err
	}
	node, err := r.readReplicas(ctx, f)
	for name, other := range r.folders {
		if ours, theirs := f.identity().ClusterId, other.identity().ClusterId; ours != theirs && ours != "" && theirs != "" {
			err = fmt.Errorf("%s and %s belong to different clusters", other.dir, dir)
		} else if name == node {
			err = fmt.Errorf("%s and %s both belong to node %q", other.dir, dir, node)
		}
	}
	if err != nil {
		return errors.Join(err, f.close())
	}
	r.folders[node] = f
	return nil
}

// readReplicas returns the folder's node, which its replicas know even if its identity file is lost.
func (r *Recovery) readReplicas(ctx context.Context, f *folder) (node string, err error) {
	node = f.identity().Node
	groups, err := f.groups()
	if err != nil {
		return "", err
	}
	for _, id := range groups {
		found, err := r.openCopy(ctx, f.groupDir(id))
		if errors.Is(err, storage.ErrDamaged) {
			r.Damage = append(r.Damage, err)
			continue
		} else if err != nil {
			return "", err
		}
		node = found.node
		best := cmp.Or(r.best[id], &copyOf{})
		if cmp.Or(cmp.Compare(found.term, best.term), cmp.Compare(found.index, best.index)) > 0 {
			r.best[id] = found
		}
	}
	if node == "" {
		return "", fmt.Errorf("nothing in %s can be read", f.dir)
	}
	return node, nil
}

func (r *Recovery) openCopy(ctx context.Context, dir string) (*copyOf, error) {
	// A failed write also comes back as the error of its call.
	store, err := replica.Open(dir, replica.Options{OnFailure: func(error) {}})
	if err != nil {
		return nil, err
	}
	r.stores = append(r.stores, store)
	if err := store.Scrub(ctx); err != nil {
		return nil, err
	}
	found := &copyOf{node: group.NodeOf(store.ID()), store: store}
	found.index, found.term, err = logEnd(store)
	return found, err
}

// Apply makes each group's newest copy its only one, and sets the others aside.
// The cluster gets a new id, so that the lost nodes cannot return with their old data.
func (r *Recovery) Apply() error {
	metadata := r.best[metadataGroup]
	change := &clusterpb.Recover{
		Nodes: r.Survivors, Leap: fsm.RecoveryLeap,
		Metadata: &clusterpb.ClaimReplica{Node: metadata.node, Id: metadata.store.ID()},
	}
	keeper := map[uint64]string{metadataGroup: metadata.node}
	for _, shard := range r.Shards {
		if kept := r.best[shard.ID]; kept != nil {
			keeper[shard.ID] = kept.node
			change.Replicas = append(change.Replicas, &clusterpb.ClaimReplica{Shard: shard.ID, Node: kept.node, Id: kept.store.ID()})
			if err := makeSoleVoter(kept.store); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(r.rewriteMetadata(metadata, change), r.closeStores()); err != nil {
		return err
	}
	id := rand.Text()
	for node := range r.folders {
		if err := r.rewriteFolder(node, id, keeper); err != nil {
			return err
		}
	}
	return nil
}

func (r *Recovery) rewriteMetadata(metadata *copyOf, change *clusterpb.Recover) error {
	command, err := meta.Encode(&metapb.Command{Change: &metapb.Command_Membership{
		Membership: &clusterpb.MembershipCommand{Change: &clusterpb.MembershipCommand_Recover{Recover: change}},
	}})
	if err != nil {
		return err
	}
	index := metadata.index + fsm.RecoveryLeap
	if _, err := r.machine.Apply(index, command); err != nil {
		return err
	}
	sink, err := metadata.store.Snapshots().Create(raft.SnapshotVersionMax, index, metadata.term, soleVoter(metadata.store), index, nil)
	if err != nil {
		return err
	}
	snapshot := r.machine.Snapshot()
	metadata.store.Keep(sink, snapshot.Extents)
	if err := snapshot.Write(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close() // The store drops the log, which ends short of the snapshot, when it is next opened.
}

func (r *Recovery) rewriteFolder(node, clusterID string, keeper map[uint64]string) error {
	f := r.folders[node]
	groups, err := f.groups()
	for _, id := range groups {
		if keeper[id] == "" {
			err = errors.Join(err, f.keepLastCopy(id))
		} else if keeper[id] != node {
			err = errors.Join(err, f.setAside(id))
		}
	}
	if err != nil {
		return err
	}
	return f.update(func(identity *clusterpb.Identity) {
		identity.Node, identity.ClusterId = node, clusterID
		remember(identity, r.machine.Roster())
	})
}

func (r *Recovery) closeStores() (err error) {
	for _, store := range r.stores {
		err = errors.Join(err, store.Close())
	}
	r.stores = nil
	return err
}

// Close releases the folders.
func (r *Recovery) Close() error {
	err := r.closeStores()
	for _, f := range r.folders {
		err = errors.Join(err, f.close())
	}
	return err
}
