package server

import "slices"

// confirm is a basic.ack or basic.nack that is due to a publisher.
type confirm struct {
	tag      uint64
	nack     bool
	multiple bool
}

// publishState is what is known of one publish. The zero value awaits one answer.
type publishState struct {
	// extra counts the answers awaited beyond the last.
	extra    uint16
	refused  bool
	resolved bool
	told     bool
}

// confirmTracker turns the answers of shards into confirms: one outcome for
// each tag, and as few frames as possible. Publishes need no registration, so
// a reader that sends each to one shard never takes the tracker's lock.
type confirmTracker struct {
	// through is the tag up to which every publish is resolved.
	through uint64
	// window holds the publishes from through+1 on, as far as any is known.
	window []publishState
	// ordered holds the unsent confirms up to through.
	ordered []confirm
	// extendable says that no nacked tag follows the last of ordered.
	extendable bool
	// early holds resolved tags that an unresolved one precedes. They are
	// confirmed singly, so that a stalled shard holds up only its own.
	early []uint64
}

func (t *confirmTracker) state(tag uint64) *publishState {
	at := int(tag - t.through - 1)
	if missing := at + 1 - len(t.window); missing > 0 {
		t.window = append(t.window, make([]publishState, missing)...)
	}
	return &t.window[at]
}

// split says that a publish will be answered that many times.
func (t *confirmTracker) split(tag uint64, answers int) { t.state(tag).extra = uint16(answers - 1) }

// answer records one answer for each of count publishes.
func (t *confirmTracker) answer(first, count uint64, refused bool) {
	if first == t.through+1 && len(t.window) == 0 && !refused {
		t.through += count
		t.ackThrough(t.through, count > 1)
		return
	}
	for tag := first; tag < first+count; tag++ {
		state := t.state(tag)
		state.refused = state.refused || refused
		if state.extra > 0 {
			state.extra--
			continue
		}
		state.resolved = true
		if tag == t.through+1 {
			t.advance()
		} else {
			t.early = append(t.early, tag)
		}
	}
	if len(t.early) > 2*len(t.window) {
		t.early = slices.DeleteFunc(t.early, func(tag uint64) bool { return tag <= t.through })
	}
}

func (t *confirmTracker) advance() {
	for len(t.window) > 0 && t.window[0].resolved {
		state := t.window[0]
		t.through++
		if len(t.window) == 1 {
			t.window = t.window[:0]
		} else {
			t.window = t.window[1:]
		}
		switch {
		case state.refused:
			// Some clients take a multiple ack to overrule a nack that came
			// out of order, so no ack reaches across a nacked tag.
			t.extendable = false
			if !state.told {
				t.ordered = append(t.ordered, confirm{tag: t.through, nack: true})
			}
		case !state.told:
			t.ackThrough(t.through, false)
		}
	}
}

func (t *confirmTracker) ackThrough(tag uint64, multiple bool) {
	if t.extendable {
		t.ordered[len(t.ordered)-1] = confirm{tag: tag, multiple: true}
		return
	}
	t.ordered, t.extendable = append(t.ordered, confirm{tag: tag, multiple: multiple}), true
}

// drain returns the confirms that are due, valid until the next call of any method.
func (t *confirmTracker) drain() []confirm {
	due := t.ordered
	for _, tag := range t.early {
		if tag > t.through {
			state := t.state(tag)
			state.told = true
			due = append(due, confirm{tag: tag, nack: state.refused})
		}
	}
	t.ordered, t.early, t.extendable = due[:0], t.early[:0], false
	return due
}
