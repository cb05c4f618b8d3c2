package management

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSmallestAgreesWithSorting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		keys, all := make([]int, 1+random.IntN(200)), []int{}
		for i := range keys {
			keys[i], all = random.IntN(20), append(all, i)
		}
		compare := func(a, b int) int { return cmp.Or(keys[a]-keys[b], a-b) }
		slices.SortFunc(all, compare)
		n := 1 + random.IntN(len(keys))
		if got := smallest(len(keys), n, compare); !slices.Equal(got, all[:n]) {
			t.Fatalf("the first %d of %v: got %v, want %v", n, keys, got, all[:n])
		}
	}
}
