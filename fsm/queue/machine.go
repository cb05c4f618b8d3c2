// Package queue is the shard machine: the replicated state of many queues, their
// consumers and the links that command them. It holds references into the log,
// never message bodies.
package queue

import (
	"io"

	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/storage"
)

// DeadLetter is a message that died in a queue with a dead-letter exchange.
type DeadLetter struct {
	Number uint64
	Queue  uint64
	Reason DropReason
	// Time is when it died, in Unix milliseconds.
	Time   int64
	Ref    storage.Extent
	Chunks []storage.Extent
}

// Transfer is a dead letter on its way to one queue.
type Transfer struct {
	Target uint64
	// Number counts the transfers from this shard to Target, from 1.
	Number uint64
	Letter DeadLetter
	Via    []byte
}

// Browsed is a waiting message.
type Browsed struct {
	Ref           storage.Extent
	Chunks        []storage.Extent
	Redelivered   bool
	DeliveryCount uint32
}

// The bodies below are being written; the signatures are final.

type Machine struct{}

func New() *Machine { return &Machine{} }

func (m *Machine) Apply(index uint64, data []byte) ([]byte, error) { panic("unbuilt") }
func (m *Machine) Snapshot() fsm.Snapshot                          { panic("unbuilt") }
func (m *Machine) Restore(index uint64, r io.Reader) error         { panic("unbuilt") }
func (m *Machine) LiveBytes() int64                                { panic("unbuilt") }

// Observe sets the one function called after each Apply and Restore (nil removes it).
func (m *Machine) Observe(fn func(Changes)) { panic("unbuilt") }

// Events appends to buf the link's events after number after, until their Cost reaches maxBytes (at least one).
func (m *Machine) Events(node string, epoch, after uint64, maxBytes int, buf []Event) (Progress, []Event) {
	panic("unbuilt")
}
func (m *Machine) Version() uint64                 { panic("unbuilt") }
func (m *Machine) NextDue() (ms int64, ok bool)    { panic("unbuilt") }
func (m *Machine) Holders() []LinkID               { panic("unbuilt") }
func (m *Machine) Doomed() []uint64                { panic("unbuilt") }
func (m *Machine) Stats(id uint64) (Stats, bool)   { panic("unbuilt") }
func (m *Machine) EachStats(fn func(Stats))        { panic("unbuilt") }
func (m *Machine) Totals() Totals                  { panic("unbuilt") }
func (m *Machine) Browse(id uint64, from, n int) []Browsed { panic("unbuilt") }

func (m *Machine) Unrouted(after uint64, n int) []DeadLetter { panic("unbuilt") }

// TransferTargets lists the queues that transfers wait for.
func (m *Machine) TransferTargets() []uint64 { panic("unbuilt") }

// IdleTargets lists the other queues that transfers are numbered for; DropTarget those that are deleted, now and then.
func (m *Machine) IdleTargets() []uint64                            { panic("unbuilt") }
func (m *Machine) Transfers(target, after uint64, n int) []Transfer { panic("unbuilt") }
