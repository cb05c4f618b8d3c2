// Package forward carries commands from any node to a shard's leader, in order
// and once, and carries outcomes and deliveries back.
//
// A node has one Link to each shard. The link numbers its commands and the
// shard's machine accepts only the next number, so after a leader change the
// link resends all that is unanswered. The machine numbers its events in the
// same way, so a new leader resumes where the node says it stopped.
package forward

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/fsm/queue"
	"github.com/warrenmq/warren/proto/linkpb"
	"github.com/warrenmq/warren/proto/shardpb"
)

var (
	// ErrRejected says that a queue refused a message.
	ErrRejected = errors.New("the queue refused the message")
	// ErrNotFound says that the queue has been deleted.
	ErrNotFound = errors.New("the queue has been deleted")
	// ErrInUse says that the queue's consumers are in the way.
	ErrInUse = errors.New("the queue is in use")
	// ErrNotEmpty says that the queue's messages are in the way.
	ErrNotEmpty = errors.New("the queue is not empty")
	// ErrUnavailable says that the shard gave no answer in time. The command may still take effect.
	ErrUnavailable = errors.New("a majority of the queue's replicas cannot be reached")
	// ErrExpired says that the cluster gave this node up and released all that it held.
	ErrExpired = errors.New("this node was cut off from the cluster")
)

// refusal returns the error for a command's status, if it is one.
func refusal(status queue.Status) error {
	switch status {
	case queue.Rejected:
		return ErrRejected
	case queue.NotFound:
		return ErrNotFound
	case queue.InUse:
		return ErrInUse
	case queue.NotEmpty:
		return ErrNotEmpty
	default:
		return nil
	}
}

// Catalog is this node's copy of the metadata.
type Catalog interface {
	Index() uint64
	// Changed returns a channel that is closed when Index next moves.
	Changed() <-chan struct{}
	// SyncSince returns what has changed for a shard since version, or nil.
	SyncSince(shard, version uint64) *shardpb.Sync
	DeleteQueues(ctx context.Context, ids []uint64) error
	// SessionEnded is false for a session that this copy has not seen yet.
	SessionEnded(session uint64) bool
}

// Config holds what links need of their node.
type Config struct {
	Node      string
	Transport *transport.Transport
	Host      *group.Host
	Catalog   Catalog
	Logger    *slog.Logger
}

// Links holds a node's links, and serves those of all nodes for the shards that it leads.
type Links struct {
	config Config
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	// links is replaced, never changed, so that finding a link takes no lock.
	links atomic.Pointer[map[uint64]*Link]
	// grownBytes is the credit that consumers hold beyond their first window.
	grownBytes atomic.Int64
	// leadersChanged is notified when leaders gains an entry, or onLead is set.
	leadersChanged transport.Signal
	onAnswered     atomic.Pointer[func(time.Duration)]

	mu      sync.Mutex
	session uint64
	leaders map[uint64]*leader
	onLead  func(context.Context, *Shard)
}

// New registers the link service with the transport, which must not be serving yet.
func New(config Config) *Links {
	ls := &Links{config: config, leaders: map[uint64]*leader{}}
	ls.ctx, ls.cancel = context.WithCancel(context.Background())
	ls.links.Store(&map[uint64]*Link{})
	linkpb.RegisterLinksServer(config.Transport, service{links: ls})
	return ls
}

// OnAnswered has fn told how long each batch waited for its shard. fn must not block.
func (ls *Links) OnAnswered(fn func(time.Duration)) { ls.onAnswered.Store(&fn) }

// To returns this node's link to a shard.
func (ls *Links) To(shard uint64) *Link {
	if l := (*ls.links.Load())[shard]; l != nil {
		return l
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	links := maps.Clone(*ls.links.Load())
	if links[shard] == nil {
		l := newLink(ls, shard, ls.session)
		links[shard] = l
		ls.links.Store(&links)
		if ls.ctx.Err() == nil {
			ls.tasks.Go(func() { l.run(ls.ctx) })
			ls.tasks.Go(func() { l.watch(ls.ctx) })
		}
	}
	return links[shard]
}

// SetSession starts the links anew under this process's registration with the
// cluster, or stops them if session is 0. All that was under way ends with ErrExpired.
func (ls *Links) SetSession(session uint64) {
	ls.mu.Lock()
	changed := ls.session != session
	ls.session = session
	links := *ls.links.Load()
	ls.mu.Unlock()
	if changed {
		for _, l := range links {
			l.restart(ErrExpired, func(uint64) uint64 { return firstEpoch(session) })
		}
	}
}

func (ls *Links) flushAll() {
	for _, l := range *ls.links.Load() {
		l.Flush()
	}
}

// Close ends every link and stops serving those of other nodes.
func (ls *Links) Close() {
	ls.SetSession(0)
	ls.mu.Lock()
	ls.cancel()
	ls.mu.Unlock()
	ls.tasks.Wait()
}

// An epoch is a session and a count of the link's restarts within it, so it
// grows across restarts of both the link and the process. 0 is no epoch.
const restartBits = 24

func firstEpoch(session uint64) uint64 { return session << restartBits }
func sessionOf(epoch uint64) uint64    { return epoch >> restartBits }

// nudge wakes the one goroutine that reads c, which has room for one value.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
