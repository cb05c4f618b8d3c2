// Package broker holds the rules that AMQP and HTTP clients both obey: who may
// declare, bind, publish and consume what. A client's mistake is a *wire.Error.
package broker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/placement"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/metapb"
)

// Options configures a Broker. The zero value is valid.
type Options struct {
	// DefaultUser, if set, is the cluster's first administrator in place of guest.
	DefaultUser     string
	DefaultPassword string
	// DefaultLocator places the queues for which no argument or policy does.
	DefaultLocator placement.Locator
	Logger         *slog.Logger
}

// Broker is one node's way into the cluster's topology and queues.
type Broker struct {
	cluster *cluster.Cluster
	meta    *meta.Machine
	options Options
	log     *slog.Logger

	hasher           *auth.Hasher
	connections      connections
	replies          *replies
	unknownArguments nameSet
	// everywhere is a metadata index that every serving node has applied.
	everywhere atomic.Uint64

	published, unroutable atomic.Uint64

	// life ends with Close, which then waits for tasks.
	life  context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// New returns a broker on a started cluster node.
func New(c *cluster.Cluster, options Options) *Broker {
	options.DefaultLocator = cmp.Or(options.DefaultLocator, placement.ClientLocal)
	b := &Broker{
		cluster: c,
		meta:    c.Meta(),
		options: options,
		log:     cmp.Or(options.Logger, slog.Default()),
		hasher:  auth.NewHasher(),
		replies: newReplies(c),
	}
	b.life, b.stop = context.WithCancel(context.Background())
	c.Handle(usageCall, b.answerUsage)
	b.tasks.Go(b.watchAccess)
	c.Links().OnLead(b.forwardDeadLetters)
	return b
}

// Close stops the broker's own work. Close its clients first.
func (b *Broker) Close() {
	b.stop()
	b.tasks.Wait()
}

var refusalCodes = map[metapb.Status]wire.Code{
	metapb.Status_STATUS_NOT_FOUND:     wire.NotFound,
	metapb.Status_STATUS_IN_USE:        wire.PreconditionFailed,
	metapb.Status_STATUS_LIMIT_REACHED: wire.PreconditionFailed,
	metapb.Status_STATUS_INVALID:       wire.PreconditionFailed,
}

func refusalOf(result *metapb.Result) error {
	if code, ok := refusalCodes[result.Status]; ok {
		return wire.Errorf(code, "%s", result.Reason)
	}
	if result.Status != metapb.Status_STATUS_OK {
		return fmt.Errorf("%w: %s", cluster.ErrUnavailable, result.Reason)
	}
	return nil
}

// submit changes the metadata and returns once every serving node knows.
func (b *Broker) submit(ctx context.Context, command *metapb.Command) (*metapb.Result, error) {
	before := b.meta.Index()
	result, err := b.cluster.Submit(ctx, command)
	if err == nil {
		err = refusalOf(result)
	}
	if err != nil {
		return nil, err
	}
	reached := max(before, result.Queue.GetCreated(), result.Exchange.GetCreated())
	for known := b.everywhere.Load(); known < reached && !b.everywhere.CompareAndSwap(known, reached); {
		known = b.everywhere.Load()
	}
	return result, nil
}

// change is submit for callers that ask only whether the subject was there before.
func (b *Broker) change(ctx context.Context, command *metapb.Command) (existed bool, err error) {
	result, err := b.submit(ctx, command)
	return result.GetExisted(), err
}

// awaitEverywhere returns once every serving node has applied an index that this
// one has. A declare that finds its subject needs that as much as the declare
// that made it, which may be still waiting on another node.
func (b *Broker) awaitEverywhere(ctx context.Context, index uint64) error {
	if index <= b.everywhere.Load() {
		return nil
	}
	_, err := b.submit(ctx, batchOf())
	return err
}

func batchOf(commands ...*metapb.Command) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_Batch{Batch: &metapb.Batch{Commands: commands}}}
}
