package server

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestConfirmsCoalesce(t *testing.T) {
	var tracker confirmTracker
	tracker.answer(1, 3, false)
	tracker.answer(4, 2, false)
	tracker.answer(6, 1, true)
	tracker.answer(7, 1, false)
	tracker.answer(9, 1, false)
	want := []confirm{{tag: 5, multiple: true}, {tag: 6, nack: true}, {tag: 7}, {tag: 9}}
	if got := tracker.drain(); !slices.Equal(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestUnreadConfirmsTakeNoRoom(t *testing.T) {
	var tracker confirmTracker
	for tag := uint64(1); tag < 100_000; tag += 2 {
		tracker.answer(tag+1, 1, false)
		tracker.answer(tag, 1, false)
	}
	if size := len(tracker.ordered) + len(tracker.early) + len(tracker.window); size > 4 {
		t.Fatalf("the tracker holds %d entries", size)
	}
}

// publisher reads confirms as strictly as any client does.
type publisher struct {
	t      *testing.T
	nacked map[uint64]bool // of the tags that have an outcome
	// through is where the tags without an outcome begin.
	through uint64
}

func (p *publisher) hear(c confirm, unanswered map[uint64]int) {
	if _, heard := p.nacked[c.tag]; heard {
		p.t.Fatalf("%+v repeats a tag", c)
	}
	first := c.tag
	if c.multiple {
		first = p.through + 1
	}
	for tag := first; tag <= c.tag; tag++ {
		if unanswered[tag] > 0 || p.nacked[tag] {
			p.t.Fatalf("%+v covers tag %d, which is unanswered or nacked", c, tag)
		}
		p.nacked[tag] = c.nack
	}
	for _, heard := p.nacked[p.through+1]; heard; _, heard = p.nacked[p.through+1] {
		p.through++
	}
}

func TestEveryPublishGetsItsOwnOutcome(t *testing.T) {
	const publishes, shards = 300, 3
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var tracker confirmTracker
		client := publisher{t: t, nacked: map[uint64]bool{}}
		var links [shards][]uint64
		unanswered, refused := map[uint64]int{}, map[uint64]bool{}
		for tag := uint64(0); client.through < publishes; {
			link := &links[random.IntN(shards)]
			switch action := random.IntN(5); {
			case action < 2 && tag < publishes:
				tag++
				unanswered[tag] = 1 + random.IntN(shards)*random.IntN(2)
				for _, shard := range random.Perm(shards)[:unanswered[tag]] {
					links[shard] = append(links[shard], tag)
				}
				if unanswered[tag] > 1 {
					tracker.split(tag, unanswered[tag])
				}
			case action < 4 && len(*link) > 0:
				first, count, refuse := (*link)[0], 1, random.IntN(10) == 0
				for !refuse && count < len(*link) && (*link)[count] == first+uint64(count) {
					count++
				}
				for _, answered := range (*link)[:count] {
					unanswered[answered]--
					refused[answered] = refused[answered] || refuse
				}
				*link = (*link)[count:]
				tracker.answer(first, uint64(count), refuse)
			case action == 4:
				for _, c := range tracker.drain() {
					client.hear(c, unanswered)
				}
				for sent := uint64(1); sent <= tag; sent++ {
					if nacked, heard := client.nacked[sent]; heard != (unanswered[sent] == 0) || heard && nacked != refused[sent] {
						t.Fatalf("seed %d, tag %d: heard %t, nacked %t; %d answers missing, refused %t", seed, sent, heard, nacked, unanswered[sent], refused[sent])
					}
				}
			}
		}
	}
}
