package server

import (
	"maps"
	"math/rand/v2"
	"testing"
)

type delivered struct {
	consumer *consumer
	number   uint64
}

// deliveriesOf lists runs by tag.
func deliveriesOf(runs []run) map[uint64]delivered {
	all := map[uint64]delivered{}
	for _, r := range runs {
		for first, count := range r.ranges() {
			for number := first; number < first+count; number++ {
				all[r.firstTag+number-r.firstNumber] = delivered{r.consumer, number}
			}
		}
	}
	return all
}

func TestLedgerAgreesWithAMap(t *testing.T) {
	consumers := []*consumer{{}, {}, {}}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var l ledger
		var lastTag uint64
		var uncommitted []run
		open, numbers := map[uint64]delivered{}, map[*consumer]uint64{}
		for range 400 {
			switch action := random.IntN(20); {
			case action < 4:
				c := consumers[random.IntN(len(consumers))]
				// No-ack deliveries leave gaps in the tags, and handed-back ones in the numbers.
				lastTag += random.Uint64N(2)
				numbers[c] += random.Uint64N(2)
				for range 1 + random.IntN(1<<random.IntN(8)) {
					lastTag++
					numbers[c]++
					l.add(lastTag, c, numbers[c], 0)
					open[lastTag] = delivered{c, numbers[c]}
				}
			case action == 4:
				l.restore(uncommitted)
				maps.Copy(open, deliveriesOf(uncommitted))
				uncommitted = nil
			case action == 5:
				uncommitted = nil
			default:
				tag, multiple := lastTag+2-min(lastTag+2, random.Uint64N(200)), random.IntN(8) == 0
				_, known := open[tag]
				known = known || tag == 0 && multiple
				want := maps.Clone(open)
				maps.DeleteFunc(want, func(other uint64, _ delivered) bool {
					return !known || other != tag && (!multiple || tag != 0 && other > tag)
				})
				taken, ok := l.take(nil, tag, multiple)
				if got := deliveriesOf(taken); ok != known || !maps.Equal(got, want) {
					t.Fatalf("seed %d: take(%d, %t) = %v, %t; want %v, %t", seed, tag, multiple, got, ok, want, known)
				}
				maps.DeleteFunc(open, func(tag uint64, _ delivered) bool { return want[tag].consumer != nil })
				uncommitted = append(uncommitted, taken...)
			}
		}
	}
}

func TestForgottenDeliveryDoesNotGrowTheLedger(t *testing.T) {
	var l ledger
	c := &consumer{}
	l.add(1, c, 1, 0)
	for tag := uint64(2); tag < 100_000; tag++ {
		l.add(tag, c, tag, 0)
		l.take(nil, tag, false)
	}
	if len(l.runs) > 4 {
		t.Fatalf("the ledger holds %d runs for one delivery", len(l.runs))
	}
}
