package group

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/proto/raftpb"
)

const (
	installFrameBytes = 256 << 10
	// installStallLimit is how long a receiver waits for the next frame.
	installStallLimit = 10 * time.Second
	// noRoomPause holds back a refusal for lack of room, because the sender tries again at once.
	noRoomPause = 10 * time.Second
)

// InstallSnapshot sends the bodies that the snapshot refers to, and then the snapshot.
func (w wire) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, snapshot io.Reader) error {
	f, err := w.in.followerIn(request.Term, id)
	if err != nil {
		return err
	}
	if err := f.awaitPresent(); err != nil {
		return err
	}
	g := w.in.g
	reply, err := f.install(request, snapshot)
	if err != nil {
		if f.ctx.Err() != nil {
			return context.Cause(f.ctx)
		}
		g.failIfUnreadable(err)
		g.logger.Warn("sending a snapshot failed", "to", f.id, "error", err)
		// Raft tries again at once after a rejection, but only with the next entry after an error.
		reply = &raftpb.InstallReply{Term: request.Term}
	}
	response.Term, response.Success = reply.Term, reply.Success
	return nil
}

func (f *follower) install(request *raft.InstallSnapshotRequest, snapshot io.Reader) (*raftpb.InstallReply, error) {
	g := f.l.g
	bodies, err := g.config.Store.Export(request.LastLogIndex)
	if err != nil {
		return nil, err
	}
	defer bodies.Close()
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	stream, err := g.host.client(NodeOf(f.id), transport.Bulk).Install(ctx)
	if err != nil {
		return nil, err
	}
	err = stream.Send(&raftpb.InstallRequest{
		Route:              g.route(f.id, request.Term),
		LastIndex:          request.LastLogIndex,
		LastTerm:           request.LastLogTerm,
		Configuration:      request.Configuration,
		ConfigurationIndex: request.ConfigurationIndex,
		Size:               request.Size,
	})
	frames := &frameWriter{stream: stream}
	if err == nil {
		_, err = bodies.WriteTo(frames)
	}
	if err == nil {
		_, err = io.Copy(frames, snapshot)
	}
	if err == nil {
		err = frames.flush()
	}
	if err != nil && !errors.Is(err, io.EOF) { // At EOF the receiver has answered early.
		return nil, err
	}
	reply, err := stream.CloseAndRecv()
	if reply.GetSuccess() {
		// The export keeps the log after the snapshot only until it is closed.
		f.matched(request.LastLogIndex)
		f.l.retainLog()
	}
	return reply, err
}

func (s service) Install(stream raftpb.Raft_InstallServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	in, err := s.host.addressee(request.Route)
	if err != nil {
		return err
	}
	reply, err := in.install(request, stream)
	if err != nil {
		return err
	}
	return stream.SendAndClose(reply)
}

func (in *instance) install(request *raftpb.InstallRequest, stream grpc.ServerStream) (*raftpb.InstallReply, error) {
	g, route := in.g, request.Route
	if term := in.raft.CurrentTerm(); route.Term < term {
		return &raftpb.InstallReply{Term: term}, nil
	}
	ctx, cancel := until(stream.Context(), in.ctx)
	defer cancel()
	defer g.installs.take(cancel)()
	if in.ctx.Err() != nil {
		return nil, errNoReplica
	}
	// Raft would install a snapshot that is out of date, and drop the entries after it.
	if request.LastIndex <= g.Applied() {
		return &raftpb.InstallReply{Term: route.Term, Success: true}, nil
	}
	// The bodies are staged first, which leaves Raft's main loop free to vote meanwhile.
	frames := newFrameReader(ctx, stream)
	defer g.config.Store.DiscardImport()
	bodies := &roomyReader{frames: frames, check: g.config.CheckRoom}
	if err := g.config.Store.Import(request.LastIndex, bodies); err != nil {
		if bodies.refused {
			sleep(ctx, noRoomPause, nil)
		}
		return nil, fmt.Errorf("staging the snapshot's messages: %w", err)
	}

	in.admission.Lock()
	defer in.admission.Unlock()
	// Raft keeps the old log's last index, and would reject appends for ever if that
	// lay beyond the snapshot. A new instance reads it from the store.
	defer in.cancel()
	answers := make(chan raft.RPCResponse, 1)
	answer, err := in.exchange(raft.RPC{Reader: frames, RespChan: answers, Command: &raft.InstallSnapshotRequest{
		RPCHeader:          headerOf(route),
		SnapshotVersion:    raft.SnapshotVersionMax,
		Term:               route.Term,
		LastLogIndex:       request.LastIndex,
		LastLogTerm:        request.LastTerm,
		Configuration:      request.Configuration,
		ConfigurationIndex: request.ConfigurationIndex,
		Size:               request.Size,
	}}, answers)
	if err != nil {
		return nil, err
	}
	response := answer.(*raft.InstallSnapshotResponse)
	if response.Success {
		g.logger.Info("installed a snapshot", "from", route.From, "index", request.LastIndex)
	}
	return &raftpb.InstallReply{Term: response.Term, Success: response.Success}, nil
}

// roomyReader reads for as long as there is room for what it reads.
type roomyReader struct {
	frames    io.Reader
	check     func() error
	unchecked int
	refused   bool
}

func (r *roomyReader) Read(p []byte) (int, error) {
	if r.check != nil && r.unchecked >= installFrameBytes {
		if err := r.check(); err != nil {
			r.refused = true
			return 0, err
		}
		r.unchecked = 0
	}
	n, err := r.frames.Read(p)
	r.unchecked += n
	return n, err
}

// installSlot admits one install at a time. A new one cancels the one before it,
// whose sender has given up or been replaced.
type installSlot struct {
	running sync.Mutex

	mu     sync.Mutex
	cancel context.CancelFunc
}

func (s *installSlot) take(cancel context.CancelFunc) (release func()) {
	s.mu.Lock()
	if s.cancel != nil {
		s.cancel()
	}
	s.cancel = cancel
	s.mu.Unlock()
	s.running.Lock()
	return s.running.Unlock
}

func (s *installSlot) awaitIdle() { s.take(nil)() }

// frameWriter copies what it is given, because gRPC sends it later.
type frameWriter struct {
	stream  grpc.ClientStream
	pending []byte
}

func (w *frameWriter) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		if w.pending == nil {
			w.pending = make([]byte, 0, installFrameBytes)
		}
		n := min(len(rest), installFrameBytes-len(w.pending))
		w.pending, rest = append(w.pending, rest[:n]...), rest[n:]
		if len(w.pending) == installFrameBytes {
			if err := w.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

func (w *frameWriter) flush() error {
	frame := transport.Frame{Data: w.pending}
	w.pending = nil
	return w.stream.SendMsg(&frame)
}

// newFrameReader reads a stream's frames as bytes. Unlike the stream, it gives up
// when ctx ends or the sender stalls.
func newFrameReader(ctx context.Context, stream grpc.ServerStream) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		var frame transport.Frame
		var err error
		for err == nil {
			stalled := time.AfterFunc(installStallLimit, func() { writer.CloseWithError(errors.New("the sender has stalled")) })
			err = stream.RecvMsg(&frame)
			stalled.Stop()
			if err == nil && len(frame.Data) > 0 {
				_, err = writer.Write(frame.Data)
			}
		}
		writer.CloseWithError(err)
	}()
	return reader
}
