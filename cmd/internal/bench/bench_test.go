package bench

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"
)

func small(vary func(*Workload)) Workload {
	w := Workload{Queues: 1, QueueType: "quorum", Producers: 1, Consumers: 1, Size: 16, Window: 8, AckEvery: 1, Backlog: 100}
	vary(&w)
	return w
}

func brief(client string) Options {
	return Options{Client: client, Duration: 50 * time.Millisecond, Timeout: time.Minute}
}

func TestSoundBrokerPasses(t *testing.T) {
	for client := range clients {
		for name, w := range map[string]Workload{
			"flow":    small(func(w *Workload) { w.Backlog, w.Size = 0, 10_000 }),
			"paced":   small(func(w *Workload) { w.Backlog, w.Rate, w.Producers = 0, 200, 2 }),
			"backlog": small(func(w *Workload) { w.Queues, w.Producers, w.Consumers, w.AckEvery = 3, 2, 2, 7 }),
			"fanout":  small(func(w *Workload) { w.Queues, w.Producers, w.Fanout = 3, 2, true }),
		} {
			t.Run(client+"/"+name, func(t *testing.T) {
				broker, cluster := startBroker(t, faithful)
				r, err := Run(t.Context(), cluster, w, brief(client), io.Discard)
				if err != nil {
					t.Fatal(err)
				}
				if r.Verdict() != nil || r.Confirmed != r.Published || r.Delivered != r.Published*w.copies() {
					t.Errorf("%+v %+v", r.Counts, r.Faults)
				}
				if w.Backlog > 0 && (r.Published != 100 || r.Rate <= 0 || r.FillRate <= 0 || r.Confirm.Max <= 0 || r.Delivery.P50 <= 0) {
					t.Errorf("%+v", r)
				}
				if w.Rate > 0 && r.Published > 10 {
					t.Errorf("published %d in 50 ms at 200 a second", r.Published)
				}
				if n := broker.queueCount(); n > 0 {
					t.Errorf("%d queues are left", n)
				}
			})
		}
	}
}

func TestEachFaultIsCaught(t *testing.T) {
	var held []byte
	for name, c := range map[string]struct {
		fifth, sixth func(body []byte) [][]byte
		nack         bool
		want         Faults
	}{
		"lost":       {fifth: func([]byte) [][]byte { return nil }, want: Faults{Lost: 1}},
		"nacked":     {fifth: func([]byte) [][]byte { return nil }, nack: true},
		"duplicated": {fifth: func(b []byte) [][]byte { return [][]byte{b, b} }, want: Faults{Duplicated: 1}},
		"resized":    {fifth: func(b []byte) [][]byte { return [][]byte{b[:3], b} }, want: Faults{Damaged: 1}},
		"invented":   {fifth: func(b []byte) [][]byte { return [][]byte{[]byte("\x00\x00never was sent"), b} }, want: Faults{Damaged: 1}},
		"reordered": {
			fifth: func(b []byte) [][]byte { held = b; return nil },
			sixth: func(b []byte) [][]byte { return [][]byte{b, held} },
			want:  Faults{Reordered: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, cluster := startBroker(t, func(n uint64, body []byte) ([][]byte, bool) {
				if n == 5 {
					return c.fifth(body), !c.nack
				} else if n == 6 && c.sixth != nil {
					return c.sixth(body), true
				}
				return faithful(n, body)
			})
			opts := brief("lean")
			if c.want.Lost > 0 {
				opts.Timeout = 3 * time.Second // a loss shows only by waiting this out
			}
			r, err := Run(t.Context(), cluster, small(func(*Workload) {}), opts, io.Discard)
			if err != nil {
				t.Fatal(err)
			}
			if r.Faults != c.want || (r.Nacked == 1) != c.nack || r.Verdict() == nil {
				t.Errorf("%+v %+v", r.Counts, r.Faults)
			}
		})
	}
}

func TestInterruptedRunRemovesItsQueues(t *testing.T) {
	for client := range clients {
		ctx, interrupt := context.WithCancel(t.Context())
		broker, cluster := startBroker(t, func(n uint64, body []byte) ([][]byte, bool) {
			interrupt()
			return faithful(n, body)
		})
		opts := brief(client)
		opts.Duration = time.Hour
		_, err := Run(ctx, cluster, small(func(w *Workload) { w.Backlog = 0 }), opts, io.Discard)
		if !errors.Is(err, context.Canceled) || broker.queueCount() > 0 {
			t.Errorf("%s: %v, with %d queues left", client, err, broker.queueCount())
		}
	}
}

func TestSuiteComparesTwoClusters(t *testing.T) {
	_, cluster := startBroker(t, faithful)
	_, baseline := startBroker(t, faithful)
	report, err := Suite{Only: []string{"backlog"}, Runs: 3, Backlog: 50}.Run(t.Context(), cluster, baseline, brief("lean"), io.Discard)
	if err != nil || len(report.Figures) != 2 {
		t.Fatalf("%+v, %v", report, err)
	}
	for _, f := range report.Figures {
		runs := f.Measured.Runs
		median := max(min(runs[0], runs[1]), min(max(runs[0], runs[1]), runs[2]))
		if f.Measured.Median != median || len(f.Baseline.Runs) != 3 || f.Ratio != median/f.Baseline.Median {
			t.Errorf("%+v", f)
		}
	}
}

func TestBadInputIsNamed(t *testing.T) {
	_, urlErr := ParseCluster([]string{"amqp://ann:secret@host:port"})
	_, suiteErr := Suite{Only: []string{"nope"}, Runs: 1, Backlog: 1}.selected()
	for want, err := range map[string]error{
		"URL 1":       urlErr,
		`"nope"`:      suiteErr,
		"--size":      small(func(w *Workload) { w.Size = 15 }).check(),
		"--ack-every": small(func(w *Workload) { w.AckEvery, w.Prefetch = 2, 1 }).check(),
		"--duration":  Options{}.check(),
	} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}
