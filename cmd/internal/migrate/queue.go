package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/warrenmq/warren/cmd/internal/client"
)

const (
	stream = "stream"
	// windowBytes narrows the window of a queue whose messages are large on average.
	windowBytes = 32 << 20
)

// table is arguments or a policy's definition.
type table map[string]any

func (t *table) UnmarshalJSON(data []byte) error {
	if string(data) == "[]" { // Erlang's empty table
		return nil
	}
	return json.Unmarshal(data, (*map[string]any)(t))
}

// queue is what a management API says of one. RabbitMQ's counts are some seconds old.
type queue struct {
	Vhost, Name, Type string
	Exclusive         bool
	AutoDelete        bool `json:"auto_delete"`
	Arguments         table
	Policy            table `json:"effective_policy_definition"`
	Ready             int   `json:"messages_ready"`
	ReadyBytes        int   `json:"message_bytes_ready"`
}

func (q queue) lookUp(ctx context.Context, in *client.Client) (queue, error) {
	return client.Get[queue](ctx, in, client.Path("queues", q.Vhost, q.Name))
}

// limit returns the lower of what the queue's arguments and its policy set, or infinity.
func (q queue) limit(name string) float64 {
	lowest := math.Inf(1)
	for _, value := range []any{q.Arguments["x-"+name], q.Policy[name]} {
		if n, ok := value.(float64); ok && n >= 0 {
			lowest = min(lowest, n)
		}
	}
	return lowest
}

func (q queue) window(most int) int {
	averageBytes := q.ReadyBytes/max(q.Ready, 1) + 1
	return max(min(most, windowBytes/averageBytes), 1)
}

// checkMove refuses a move in which the queue's own limits could drop messages.
func checkMove(from, to queue, count int) error {
	switch {
	case from.limit("delivery-limit") == 0:
		return errors.New("its delivery limit is 0, so the source would drop what is under way if the move failed; --force takes that risk")
	case float64(to.Ready+count) > to.limit("max-length"):
		return fmt.Errorf("the queue in Warren holds %d messages, and %d more would pass its max-length", to.Ready, count)
	case float64(to.ReadyBytes+from.ReadyBytes) > to.limit("max-length-bytes"):
		return fmt.Errorf("the queue in Warren holds %d bytes, and %d more would pass its max-length-bytes", to.ReadyBytes, from.ReadyBytes)
	}
	return nil
}
