package cluster

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"
)

func TestLateLeasePausesButSilenceFences(t *testing.T) {
	c := &Cluster{logger: slog.New(slog.DiscardHandler), ctx: t.Context()}
	c.standing.epoch = time.Now().Add(-time.Hour)
	c.extendLease(time.Now(), 0)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := c.AwaitLease(ended); !errors.Is(err, context.Canceled) || !c.standing.inTouch() {
		t.Fatalf("after a lease that came too late: got %v, in touch: %t", err, c.standing.inTouch())
	}

	c.extendLease(time.Now().Add(-fenceAfter), leaseLength)
	if err := c.AwaitLease(t.Context()); !errors.Is(err, ErrFenced) {
		t.Fatalf("after a long silence: got %v", err)
	}

	c.extendLease(time.Now(), time.Hour)
	if err := c.AwaitLease(ended); err != nil {
		t.Fatalf("with a lease: got %v", err)
	}
	c.endServing(ErrClosed)
}
