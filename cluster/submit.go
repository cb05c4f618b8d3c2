package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/clusterpb"
	"github.com/warrenmq/warren/proto/metapb"
)

// submitTimeout bounds the wait for a majority.
const submitTimeout = 10 * time.Second

// ErrTooLarge means that a command does not fit in one log entry.
var ErrTooLarge = fmt.Errorf("the change is larger than %d bytes", group.MaxEntryBytes)

// Submit commits a command once, also across leader changes, and returns when
// every serving node has applied it. A refusal is a result, not an error.
func (c *Cluster) Submit(ctx context.Context, command *metapb.Command) (*metapb.Result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, submitTimeout, ErrUnavailable)
	defer cancel()
	session := c.Session()
	if session == 0 {
		return nil, ErrUnavailable
	}
	number, oldest, ok := c.requests.begin()
	if !ok {
		if err := c.until(ctx, func() bool { number, oldest, ok = c.requests.begin(); return ok }); err != nil {
			return nil, err
		}
	}
	defer c.requests.end(number)
	command.Request = &metapb.RequestID{Session: session, Number: number, SettledBelow: oldest}
	answer, err := c.submit(ctx, command, true)
	if err != nil {
		return nil, err
	}
	result := &metapb.Result{}
	return result, proto.Unmarshal(answer, result)
}

// changeRoster commits a membership command, and returns when this node has applied it.
func (c *Cluster) changeRoster(ctx context.Context, command *clusterpb.MembershipCommand) error {
	ctx, cancel := context.WithTimeoutCause(ctx, submitTimeout, ErrUnavailable)
	defer cancel()
	_, err := c.submit(ctx, &metapb.Command{Change: &metapb.Command_Membership{Membership: command}}, false)
	return err
}

func (c *Cluster) submit(ctx context.Context, command *metapb.Command, everywhere bool) (result []byte, err error) {
	data, err := meta.Encode(command)
	if err != nil {
		return nil, err
	}
	if len(data) > group.MaxEntryBytes {
		return nil, ErrTooLarge
	}
	call := method[*clusterpb.SubmitRequest, *clusterpb.SubmitResponse]{service.Submit, clusterpb.ControlClient.Submit, transport.Data}
	request := &clusterpb.SubmitRequest{Command: data, Everywhere: everywhere}
	var response *clusterpb.SubmitResponse
	err = c.until(ctx, func() bool {
		var failure error
		response, failure = call.atLeader(ctx, c, metadataGroup, request)
		return failure == nil
	})
	if err != nil {
		return nil, err
	}
	return response.Result, c.awaitIndex(ctx, response.Index)
}

func (s service) Submit(ctx context.Context, request *clusterpb.SubmitRequest) (*clusterpb.SubmitResponse, error) {
	steward, err := s.c.awaitSteward(ctx)
	if err != nil {
		return nil, err
	}
	response, err := steward.commit(ctx, request.Command)
	if err == nil && request.Everywhere {
		err = steward.awaitHolders(ctx, response.Index)
	}
	return response, err
}

// requestNumbers numbers this process's commands, and knows which are still awaited.
type requestNumbers struct {
	mu      sync.Mutex
	last    uint64
	settled uint64 // every request up to this one has ended
	ended   map[uint64]struct{}
}

// begin fails while the machine could not remember one more result.
func (r *requestNumbers) begin() (number, oldest uint64, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last-r.settled >= meta.MaxPendingRequests-1 {
		return 0, 0, false
	}
	r.last++
	return r.last, r.settled + 1, true
}

func (r *requestNumbers) end(number uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended == nil {
		r.ended = map[uint64]struct{}{}
	}
	r.ended[number] = struct{}{}
	for _, ok := r.ended[r.settled+1]; ok; _, ok = r.ended[r.settled+1] {
		r.settled++
		delete(r.ended, r.settled)
	}
}

// catalog is the metadata as the shards' leaders need it.
type catalog struct {
	*meta.Machine
	c *Cluster
}

func (k catalog) DeleteQueues(ctx context.Context, ids []uint64) error {
	result, err := k.c.Submit(ctx, &metapb.Command{Change: &metapb.Command_DeleteQueues{DeleteQueues: &metapb.DeleteQueues{Ids: ids}}})
	if err == nil && result.Status != metapb.Status_STATUS_OK {
		err = fmt.Errorf("delete queues: %s", result.Reason)
	}
	return err
}

func (k catalog) SessionEnded(session uint64) bool {
	roster := k.Roster()
	return session <= roster.LastSession && !roster.Live(session)
}
