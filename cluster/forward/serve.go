package forward

import (
	"context"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/fsm/queue"
	"github.com/warrenmq/warren/proto/linkpb"
)

// reportBytes is the cost of events at which a report takes no more.
const reportBytes = 512 << 10

// attachment is the leader's end of a link.
type attachment struct {
	leader *leader
	link   queue.LinkID
	// ctx ends with the stream or the leadership.
	ctx   context.Context
	close func()
	// moved says that the machine may have news for the link.
	moved chan struct{}

	// Owned by the caller of nextReport.
	events []queue.Event
	report report
}

// accept waits until this node leads the shard, and attaches a link to it.
func (ls *Links) accept(ctx context.Context, node string, hello *linkpb.Hello) (*attachment, error) {
	ld, err := ls.awaitLeader(ctx, hello.Shard)
	if err != nil {
		return nil, err
	}
	a := &attachment{leader: ld, link: queue.LinkID{Node: node, Epoch: hello.Epoch}, moved: make(chan struct{}, 1)}
	a.report.Through = hello.EventsSeen
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(ld.ctx, cancel)
	a.ctx, a.close = ctx, func() {
		stop()
		cancel()
		ld.detach(a)
	}
	ld.attach(a)
	return a, nil
}

// submit proposes a batch, once this node knows every queue that it may name.
func (a *attachment) submit(batch []byte) error {
	header, err := queue.ParseBatchHeader(batch)
	if err != nil {
		return err
	}
	for catalog := a.leader.config.Catalog; catalog.Index() < header.MetaIndex; {
		changed := catalog.Changed()
		if catalog.Index() >= header.MetaIndex {
			break
		}
		select {
		case <-changed:
		case <-a.ctx.Done():
			return a.ctx.Err()
		}
	}
	return a.leader.proposer.addBatch(a.ctx, batch, header)
}

// nextReport waits for news for the link. The report is valid until the next call.
func (a *attachment) nextReport(ctx context.Context) (*report, error) {
	shard, r := a.leader.Shard, &a.report
	clear(r.events)
	r.events = r.events[:0]
	for last := r.Progress; ; {
		r.Progress, a.events = shard.Machine.Events(a.link.Node, a.link.Epoch, last.Through, reportBytes, a.events[:0])
		if len(a.events) > 0 || r.Applied != last.Applied || r.Expired {
			break
		}
		select {
		case <-a.moved:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	for i := range a.events {
		e := &a.events[i]
		record, err := shard.readRecord(e.Ref, e.Chunks, !e.Lazy)
		if err != nil {
			return nil, err
		}
		r.events = append(r.events, event{Event: *e, record: record})
	}
	return r, ctx.Err()
}

// service serves the links of other nodes.
type service struct {
	linkpb.UnimplementedLinksServer
	links *Links
}

func (s service) Attach(stream linkpb.Links_AttachServer) error {
	hello, err := stream.Recv()
	if err != nil {
		return err
	}
	a, err := s.links.accept(stream.Context(), transport.Caller(stream.Context()), hello)
	if err != nil {
		return err
	}
	defer a.close()
	// Only this handler's return ends a receive, so it cannot wait for the goroutine.
	go func() {
		defer a.close()
		_ = relay(a.ctx, func(context.Context) ([]byte, error) { return receiveFrame(stream) }, a.submit)
	}()
	reports := reportWriter{stream: stream}
	return relay(a.ctx, a.nextReport, reports.send)
}
