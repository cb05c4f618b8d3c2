package bench

import (
	"fmt"
	"io"
)

// Counts are the messages of a run so far, its warm-up included.
type Counts struct {
	Published int64 `json:"published"`
	Confirmed int64 `json:"confirmed"`
	Nacked    int64 `json:"nacked"`
	Delivered int64 `json:"delivered"`
}

// Faults count the breaches of once-and-in-order delivery.
type Faults struct {
	// Lost messages were confirmed and never delivered.
	Lost       int64 `json:"lost"`
	Duplicated int64 `json:"duplicated"`
	Reordered  int64 `json:"reordered"`
	// Damaged messages had the wrong size or were never sent to their queue.
	Damaged int64 `json:"damaged"`
}

// Result is what a run measured.
type Result struct {
	Workload Workload `json:"workload"`
	Options  Options  `json:"options"`
	// Rate is deliveries a second of confirmed messages; for a backlog, while it drained.
	Rate float64 `json:"rate"`
	// FillRate is confirms a second while a backlog was published.
	FillRate float64 `json:"fill_rate,omitzero"`
	Confirm  Latency `json:"confirm_ms"`
	Delivery Latency `json:"delivery_ms"`
	Counts
	Faults
}

// Verdict is an error unless every message was taken, and arrived once and in order.
func (r *Result) Verdict() error {
	if r.Faults == (Faults{}) && r.Nacked == 0 {
		return nil
	}
	return fmt.Errorf("the check failed: %d messages nacked, %d lost, %d duplicated, %d out of order, %d damaged",
		r.Nacked, r.Lost, r.Duplicated, r.Reordered, r.Damaged)
}

// Print writes the result for a person to read.
func (r *Result) Print(w io.Writer) {
	if r.Workload.Backlog > 0 {
		fmt.Fprintf(w, "fill rate  %.0f messages/s\ndrain rate %.0f messages/s\n", r.FillRate, r.Rate)
	} else {
		fmt.Fprintf(w, "rate       %.0f messages/s (%.1f MB/s)\n", r.Rate, r.Rate*float64(r.Workload.Size)/1e6)
	}
	fmt.Fprintf(w, "confirm    %s\ndelivery   %s\n", r.Confirm, r.Delivery)
	fmt.Fprintf(w, "messages   %d published, %d confirmed, %d delivered\n", r.Published, r.Confirmed, r.Delivered)
	if r.Verdict() == nil {
		fmt.Fprintln(w, "check      every message arrived once and in order")
	}
}
