package transport

import "sync/atomic"

// Signal wakes every goroutine that waits for some state to change. The zero
// value is ready, and Notify costs next to nothing while nobody waits.
type Signal struct {
	waiting atomic.Pointer[chan struct{}]
}

// Wait returns a channel that the next Notify closes. Call it before looking at the state.
func (s *Signal) Wait() <-chan struct{} {
	for {
		if c := s.waiting.Load(); c != nil {
			return *c
		}
		c := make(chan struct{})
		if s.waiting.CompareAndSwap(nil, &c) {
			return c
		}
	}
}

// Notify wakes those who wait. Call it after changing the state.
func (s *Signal) Notify() {
	if c := s.waiting.Swap(nil); c != nil {
		close(*c)
	}
}
