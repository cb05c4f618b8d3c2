package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/transport"
)

// MaxEntryBytes is the largest proposal: a full append of them fits in one message.
const MaxEntryBytes = transport.MaxMessageBytes/maxAppendEntries - 1<<10

// maxProposals bounds the proposals that wait for their outcome.
const maxProposals = 16384

// ErrBusy means that nothing was done, because too many proposals are waiting.
var ErrBusy = errors.New("too many proposals are waiting")

// Proposal is an entry on its way through the log. It always comes to an end: at
// the latest when the leadership does.
type Proposal struct {
	data   []byte
	done   chan struct{}
	index  uint64
	result []byte
	err    error
}

func newProposal(data []byte) *Proposal { return &Proposal{data: data, done: make(chan struct{})} }

// Done is closed once Wait would not block.
func (p *Proposal) Done() <-chan struct{} { return p.done }

// Wait returns the entry's index and the machine's answer once this replica has applied it.
func (p *Proposal) Wait(ctx context.Context) (index uint64, result []byte, err error) {
	select {
	case <-p.done:
		return p.index, p.result, p.err
	case <-ctx.Done():
		return 0, nil, ctx.Err()
	}
}

func (p *Proposal) fail(err error) {
	p.err = err
	close(p.done)
}

// proposalQueue holds a leadership's unfinished proposals in log order. They are
// completed from the machine's goroutine, since Raft's futures cannot be cancelled
// and are not all answered at shutdown.
type proposalQueue struct {
	mu      sync.Mutex
	waiting []*Proposal
	// submitted counts those at the front that Raft has. Its queue always has room for them.
	submitted int
	held      bool // A transfer is under way.
	closed    bool
}

// Propose appends data, which must never change afterwards, to the log. It does
// not block, and proposals are applied in the order of the calls.
func (g *Group) Propose(data []byte) *Proposal {
	p := newProposal(data)
	switch l := g.leading(); {
	case len(data) == 0 || len(data) > MaxEntryBytes:
		p.fail(fmt.Errorf("an entry must hold 1 to %d bytes, not %d", MaxEntryBytes, len(data)))
	case l == nil:
		p.fail(ErrNotLeader)
	default:
		l.proposals.mu.Lock()
		defer l.proposals.mu.Unlock()
		l.enqueue(p)
	}
	return p
}

// enqueue and submit need the queue's lock.
func (l *leadership) enqueue(p *Proposal) {
	switch q := &l.proposals; {
	case q.closed:
		p.fail(ErrNotLeader)
	case len(q.waiting) >= maxProposals:
		p.fail(ErrBusy)
	default:
		q.waiting = append(q.waiting, p)
		l.submit()
	}
}

func (l *leadership) submit() {
	for q := &l.proposals; !q.held && q.submitted < min(len(q.waiting), maxAppendEntries); q.submitted++ {
		// Raft refuses an entry only as the leadership ends, which closes the queue.
		l.in.raft.Apply(q.waiting[q.submitted].data, 0)
	}
}

// complete answers the proposal that an applied entry of this term came from.
func (l *leadership) complete(entry *raft.Log, result []byte) {
	q := &l.proposals
	q.mu.Lock()
	// An entry proposed as an earlier leadership ended can land in this one.
	if q.submitted == 0 || !sameMemory(q.waiting[0].data, entry.Data) {
		q.mu.Unlock()
		return
	}
	p := q.waiting[0]
	if len(q.waiting) <= maxAppendEntries {
		q.waiting = slices.Delete(q.waiting, 0, 1) // Keeps the array for the next ones.
	} else {
		q.waiting[0], q.waiting = nil, q.waiting[1:]
	}
	q.submitted--
	l.submit()
	q.mu.Unlock()

	p.index, p.result = entry.Index, result
	close(p.done)
	if !l.serving.Load() {
		l.serve()
	}
	l.progress.Notify()
}

func sameMemory(a, b []byte) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0])
}

// hold keeps new proposals from Raft, or lets them through again.
func (l *leadership) hold(held bool) {
	l.proposals.mu.Lock()
	defer l.proposals.mu.Unlock()
	l.proposals.held = held
	l.submit()
}

func (q *proposalQueue) drained() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.submitted == 0
}

// close fails what is left, and reports whether the queue was open.
func (q *proposalQueue) close() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, p := range q.waiting {
		if i < q.submitted {
			p.fail(ErrLeadershipLost)
		} else {
			p.fail(ErrNotLeader)
		}
	}
	wasOpen := !q.closed
	q.waiting, q.submitted, q.closed = nil, 0, true
	return wasOpen
}
