// Package stats gathers what only some node knows: the counts and messages of
// the shards that it leads, its connections, and its own condition.
package stats

import (
	"bytes"
	"context"
	"encoding/gob"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/server"
	"github.com/warrenmq/warren/cluster"
)

// Config holds the parts of the node that are reported on.
type Config struct {
	Cluster   *cluster.Cluster
	Broker    *broker.Broker
	Server    *server.Server
	Version   string
	Listeners []Listener
}

// Collector answers other nodes' questions, and asks its own.
type Collector struct {
	Config
	shards  shardHistory
	traffic trafficHistory
}

// New offers this node's reports to the cluster. Rates need Run.
func New(config Config) *Collector {
	c := &Collector{Config: config}
	shardsCall.offer(c, c.reportShards)
	browseCall.offer(c, c.browse)
	nodeCall.offer(c, func(nothing) (Node, error) { return c.LocalNode(), nil })
	connectionsCall.offer(c, c.reportConnections)
	closeCall.offer(c, c.closeConnections)
	return c
}

// call is the name of a question to another node. It ends in a version, which
// must change with any change to the two types that gob does not bridge.
type call[Query, Answer any] string

// nothing is the query or the answer of a call that needs none. gob cannot send an empty struct.
type nothing bool

func encode[T any](value T) ([]byte, error) {
	var buffer bytes.Buffer
	err := gob.NewEncoder(&buffer).Encode(value)
	return buffer.Bytes(), err
}

func decode[T any](data []byte) (value T, err error) {
	err = gob.NewDecoder(bytes.NewReader(data)).Decode(&value)
	return value, err
}

func (name call[Query, Answer]) offer(c *Collector, answer func(Query) (Answer, error)) {
	c.Cluster.Handle(string(name), func(_ context.Context, request []byte) ([]byte, error) {
		query, err := decode[Query](request)
		if err != nil {
			return nil, err
		}
		value, err := answer(query)
		if err != nil {
			return nil, err
		}
		return encode(value)
	})
}

func (name call[Query, Answer]) ask(ctx context.Context, c *Collector, node string, query Query) (answer Answer, err error) {
	data, err := encode(query)
	if err == nil {
		data, err = c.Cluster.Ask(ctx, node, string(name), data)
	}
	if err != nil {
		return answer, err
	}
	return decode[Answer](data)
}

// survey returns the answers of the nodes that gave one.
func (name call[Query, Answer]) survey(ctx context.Context, c *Collector, query Query) map[string]Answer {
	request, err := encode(query)
	if err != nil {
		panic(err) // It depends on the type alone.
	}
	answers := map[string]Answer{}
	for node, data := range c.Cluster.Survey(ctx, string(name), request) {
		if answer, err := decode[Answer](data); err == nil {
			answers[node] = answer
		}
	}
	return answers
}
