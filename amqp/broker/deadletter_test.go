package broker

import (
	"testing"

	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/fsm/queue"
)

func TestRoundOfWidelyRoutedDeadLettersFitsInAnEntry(t *testing.T) {
	for _, width := range []int{5000, 100_000} {
		wide := queue.Route{Targets: make([]uint64, width)}
		routes, err := routeRound(make([]queue.DeadLetter, maxLettersPerRound), func(*queue.DeadLetter) (queue.Route, error) { return wide, nil })
		var batch queue.Batch
		for _, route := range routes {
			batch.Route(route)
		}
		if err != nil || batch.Count() == 0 || batch.Len() > group.MaxEntryBytes/2 {
			t.Errorf("%d routes to %d queues take %d bytes (%v)", batch.Count(), width, batch.Len(), err)
		}
	}
}
