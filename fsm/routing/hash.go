package routing

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/proto/metapb"
)

var hashProperties = []string{"correlation_id", "message_id", "timestamp"}

// consistentHash picks one target by weighted rendezvous hashing: each target
// draws a number from its name and the message, and the best draw wins. The
// choice depends only on the set of bindings, and a target that comes or goes
// moves only its own keys. Of several bindings to one target the heaviest counts.
type consistentHash[T comparable] struct {
	header   []byte // hash this header, or
	property string // this property, or else the routing key
	members  bag[member[T]]
}

type member[T comparable] struct {
	target T
	seed   uint64
	weight float64
}

func newConsistentHash[T comparable](arguments *metapb.Table) (Matcher[T], error) {
	header, byHeader := lookup(arguments, []byte("hash-header"))
	property, byProperty := lookup(arguments, []byte("hash-property"))
	c := &consistentHash[T]{header: header.GetText(), property: string(property.GetText())}
	switch {
	case byHeader && byProperty:
		return nil, errors.New("hash-header and hash-property cannot both be set")
	case byHeader && len(c.header) == 0:
		return nil, errors.New("invalid hash-header: expected the name of a header")
	case byProperty && !slices.Contains(hashProperties, c.property):
		return nil, fmt.Errorf("invalid hash-property: expected one of %v", hashProperties)
	}
	return c, nil
}

func parseWeight(key string) (float64, error) {
	weight, err := strconv.ParseInt(key, 10, 64)
	if err != nil || weight < 1 {
		return 0, fmt.Errorf("the binding key of a consistent-hash exchange is a weight: expected a positive integer, got '%s'", key)
	}
	return float64(weight), nil
}

func memberOf[T comparable](b Binding[T]) member[T] {
	weight, _ := parseWeight(b.Key)
	return member[T]{b.Target, xxhash.Sum64String(b.TargetName), weight}
}

func (c *consistentHash[T]) Add(b Binding[T])    { c.members.add(memberOf(b)) }
func (c *consistentHash[T]) Remove(b Binding[T]) { c.members.remove(memberOf(b)) }

// hash gives one value to all messages that lack the header or property.
func (c *consistentHash[T]) hash(key []byte, content Content) uint64 {
	switch {
	case len(c.header) > 0:
		value, _ := lookup(content.Headers(), c.header)
		return hashValue(value)
	case c.property != "":
		return xxhash.Sum64(content.Property(c.property))
	}
	return xxhash.Sum64(key)
}

func (c *consistentHash[T]) Match(key []byte, content Content, out []T) []T {
	if len(c.members.items) == 0 {
		return out
	}
	const drawBits = 52 // few enough to be exact in a float64
	hash := c.hash(key, content)
	var best member[T]
	bestDraw, bestScore := uint64(0), math.Inf(-1)
	for _, m := range c.members.items {
		draw := mix(hash+m.seed)>>(64-drawBits) + 1
		if draw < bestDraw && m.weight <= best.weight {
			continue // it cannot win, which spares most logarithms
		}
		if score := math.Log(float64(draw)/(1<<drawBits+1)) / m.weight; score > bestScore {
			best, bestDraw, bestScore = m, draw, score
		}
	}
	return append(out, best.target)
}
