// Package history records what clients saw of a cluster, and judges it against
// Warren's promises. It shares no code with the broker.
package history

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

// Kind says what happened, and so which fields of an Event are set.
type Kind string

// A client records what it does before doing it, and what it learns after learning it.
const (
	FaultBegan Kind = "fault-began" // Text; Nodes, whose clients the fault may disturb
	FaultEnded Kind = "fault-ended" // the cluster is whole, and every client works again

	Declared Kind = "declared" // Queue, Rules; the queue and its bindings are acknowledged
	Counted  Kind = "counted"  // Queue, Count; messages in a queue that was never consumed
	Deleting Kind = "deleting" // Queue
	Dropped  Kind = "dropped"  // Text is a reason, and Count the broker's total for it

	Connected  Kind = "connected"  // Conn, Node
	Subscribed Kind = "subscribed" // Conn, Queue, Count is the prefetch
	Left       Kind = "left"       // Conn; the client closed it, and the broker agreed
	Lost       Kind = "lost"       // Conn, Text; the connection, its channel or its consumer ended unasked

	Published Kind = "published" // Conn, Message; Queues, to which the topology routes it
	Confirmed Kind = "confirmed" // Conn, Message
	Nacked    Kind = "nacked"    // Conn, Message
	Returned  Kind = "returned"  // Conn, Message

	Delivered Kind = "delivered" // Conn, Message, Redelivered, Garbled
	// These settle the connection's latest delivery.
	Acked    Kind = "acked"    // Conn
	Rejected Kind = "rejected" // Conn
	Requeued Kind = "requeued" // Conn
)

// Rules says what a queue's arguments tell the broker to do.
type Rules struct {
	// DeadLetterTo gets the rejected messages, and all of them if Expires is set.
	// Queues that can hold the same message must not share it.
	DeadLetterTo string `json:"dead_letter_to,omitempty"`
	Expires      bool   `json:"expires,omitempty"`
	// MaxLength makes the queue drop its oldest messages.
	MaxLength int `json:"max_length,omitempty"`
}

// Event is one line of a history. A connection has one channel and at most one
// consumer. Message numbers are unique, and rise on each connection.
type Event struct {
	At          time.Duration `json:"at"`
	Kind        Kind          `json:"kind"`
	Conn        int           `json:"conn,omitempty"`
	Message     int           `json:"message,omitempty"`
	Node        string        `json:"node,omitempty"`
	Nodes       []string      `json:"nodes,omitempty"`
	Queue       string        `json:"queue,omitempty"`
	Queues      []string      `json:"queues,omitempty"`
	Rules       Rules         `json:"rules,omitzero"`
	Count       int           `json:"count,omitempty"`
	Redelivered bool          `json:"redelivered,omitempty"`
	Garbled     bool          `json:"garbled,omitempty"`
	Text        string        `json:"text,omitempty"`
}

// Recorder puts the events of many goroutines in one order.
type Recorder struct {
	began  time.Time
	mu     sync.Mutex
	events []Event
}

// NewRecorder starts the clock.
func NewRecorder() *Recorder { return &Recorder{began: time.Now()} }

// Record stamps an event and adds it.
func (r *Recorder) Record(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e.At = time.Since(r.began)
	r.events = append(r.events, e)
}

// Events returns the history so far, which must not be changed.
func (r *Recorder) Events() []Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.events)
}

// Save writes one JSON object a line, with the time of day that matches the nodes' logs.
func (r *Recorder) Save(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return fmt.Errorf("save the history: %w", err)
	}
	out := bufio.NewWriter(file)
	encoder := json.NewEncoder(out)
	for _, e := range r.Events() {
		_ = encoder.Encode(struct { // Flush reports a failed write.
			Time string `json:"time"`
			Event
		}{r.began.Add(e.At).Format("15:04:05.000"), e})
	}
	return errors.Join(out.Flush(), file.Close())
}
