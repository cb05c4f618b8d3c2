package server

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
	"sort"
	"time"
)

const runLength = 64

// run is up to runLength deliveries to one consumer whose tags and numbers are
// both consecutive.
type run struct {
	firstTag    uint64
	firstNumber uint64
	// open has bit i set while the delivery tagged firstTag+i is unsettled.
	open     uint64
	consumer *consumer
	// sent is when the last delivery left, on the server's clock.
	sent time.Duration
}

func (r run) count() int { return bits.OnesCount64(r.open) }

// ranges yields the first number and the length of each stretch of open deliveries.
func (r run) ranges() iter.Seq2[uint64, uint64] {
	return func(yield func(uint64, uint64) bool) {
		for open := r.open; open != 0; {
			from := bits.TrailingZeros64(open)
			length := bits.TrailingZeros64(^(open >> from))
			if !yield(r.firstNumber+uint64(from), uint64(length)) {
				return
			}
			open &^= (1<<length - 1) << from
		}
	}
}

// ledger maps a channel's unsettled delivery tags to consumers' delivery numbers.
type ledger struct {
	// runs[head:] is sorted by tag. Its first run is never empty; others may be.
	runs []run
	head int
	// empty counts the runs with nothing open, those before head included.
	empty int
	// newest is the first tag of the only run that may grow, so that runs never overlap.
	newest uint64
}

// add records a delivery whose tag is above all earlier ones.
func (l *ledger) add(tag uint64, c *consumer, number uint64, now time.Duration) {
	if len(l.runs) > l.head {
		last := &l.runs[len(l.runs)-1]
		offset := tag - last.firstTag
		// The time bound keeps later deliveries from putting off a timeout for long.
		if last.firstTag == l.newest && last.open != 0 && last.consumer == c && offset < runLength &&
			number == last.firstNumber+offset && now/timeoutResolution == last.sent/timeoutResolution {
			last.open |= 1 << offset
			last.sent = now
			return
		}
	}
	l.runs = append(l.runs, run{firstTag: tag, firstNumber: number, open: 1, consumer: c, sent: now})
	l.newest = tag
}

// take settles a tag, and with multiple all before it, and appends what it
// settled to taken. Tag 0 with multiple means all. It reports false, and
// settles nothing, if the tag is not open.
func (l *ledger) take(taken []run, tag uint64, multiple bool) ([]run, bool) {
	runs := l.runs[l.head:]
	if tag == 0 && multiple {
		taken = l.takeWhole(taken, runs)
		l.tidy()
		return taken, true
	}
	at := 0
	if len(runs) > 1 && runs[1].firstTag <= tag {
		at = sort.Search(len(runs), func(i int) bool { return runs[i].firstTag > tag }) - 1
	}
	if len(runs) == 0 {
		return taken, false
	}
	found := &runs[at]
	// A tag outside the run shifts the bit out.
	mask := uint64(1) << (tag - found.firstTag)
	if found.open&mask == 0 {
		return taken, false
	}
	if multiple {
		taken = l.takeWhole(taken, runs[:at])
		mask |= mask - 1
	}
	part := *found
	part.open &= mask
	if found.open &^= mask; found.open == 0 {
		l.empty++
	}
	l.tidy()
	return append(taken, part), true
}

func (l *ledger) takeWhole(taken, runs []run) []run {
	for i := range runs {
		if runs[i].open != 0 {
			taken = append(taken, runs[i])
			runs[i].open = 0
			l.empty++
		}
	}
	return taken
}

func (l *ledger) tidy() {
	for l.head < len(l.runs) && l.runs[l.head].open == 0 {
		l.head++
	}
	if 2*l.empty > len(l.runs) {
		l.runs = slices.DeleteFunc(l.runs, func(r run) bool { return r.open == 0 })
		l.head, l.empty = 0, 0
	}
}

// restore makes what take returned unsettled again.
func (l *ledger) restore(taken []run) {
	if len(taken) == 0 {
		return
	}
	all := append(l.runs[l.head:], taken...)
	slices.SortFunc(all, func(a, b run) int { return cmp.Compare(a.firstTag, b.firstTag) })
	merged := all[:0]
	for _, r := range all {
		if n := len(merged); n > 0 && merged[n-1].firstTag == r.firstTag {
			merged[n-1].open |= r.open
		} else if r.open != 0 {
			merged = append(merged, r)
		}
	}
	*l = ledger{runs: merged}
}

// unsettled yields the runs with open deliveries, oldest first.
func (l *ledger) unsettled() iter.Seq[run] {
	return func(yield func(run) bool) {
		for _, r := range l.runs[l.head:] {
			if r.open != 0 && !yield(r) {
				return
			}
		}
	}
}
