package queue

const (
	// A quorum queue without x-max-priority has two levels. From highPriority
	// on, messages are served highWeight to one against the others.
	highPriority = 5
	highWeight   = 2
)

// The lines of a lineup. Only a queue with two levels uses highLine.
const (
	mainLine = iota
	highLine
	delayedLine
	lineCount
)

// lineup decides which of a queue's lanes is served next. Browsing runs one of
// its own over frozen lanes, and so sees the order that consumers will.
type lineup[L any] struct {
	lines     [lineCount]heap[L]
	twoLevels bool
	// highStreak counts, up to highWeight, the high messages served in a row.
	highStreak uint8
}

func (u *lineup[L]) lineOf(head *message) *heap[L] {
	switch {
	case head.delayed():
		return &u.lines[delayedLine]
	case u.twoLevels && head.level > 0:
		return &u.lines[highLine]
	}
	return &u.lines[mainLine]
}

// set adds a lane, or notes that it has a new head.
func (u *lineup[L]) set(l L, at *place, head *message) {
	r := rank{-int64(head.level), head.order, 0}
	if head.delayed() {
		r.first = 0
	}
	u.lineOf(head).set(l, at, r)
}

// next returns the lane of the next ready message.
func (u *lineup[L]) next() (l L, ok bool) {
	main, high := u.lines[mainLine], u.lines[highLine]
	if len(high) == 0 {
		if len(main) == 0 {
			return l, false
		}
		return main[0].item, true
	}
	if len(main) > 0 {
		// The lower level goes first only with the older message, and then if it
		// is its turn or the message was returned to the front.
		order := main[0].rank.second
		if order < high[0].rank.second && (u.highStreak >= highWeight || order < 0) {
			return main[0].item, true
		}
	}
	return high[0].item, true
}

// served notes that a message has had its turn.
func (u *lineup[L]) served(m *message) {
	switch {
	case m.order < 0:
	case m.level == 0:
		u.highStreak = 0
	case u.highStreak < highWeight:
		u.highStreak++
	}
}
