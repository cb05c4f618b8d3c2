package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// topology is the queues and exchange of one run, under a name of their own.
type topology struct {
	name    string
	cluster Cluster
	timeout time.Duration
	admins  map[int]*stock // by node, opened on first use
	// What may have to be removed:
	queues      int
	hasExchange bool
}

func newTopology(cluster Cluster, timeout time.Duration) *topology {
	return &topology{name: "warren-bench-" + rand.Text()[:8], cluster: cluster, timeout: timeout, admins: map[int]*stock{}}
}

func (t *topology) queue(i int) string { return fmt.Sprintf("%s-%d", t.name, i) }

// on runs one operation through a node, within the timeout.
func (t *topology) on(ctx context.Context, node int, operation func(*amqp.Channel) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	node %= len(t.cluster)
	if t.admins[node] == nil {
		admin, err := connect(ctx, t.cluster[node], t.timeout, func(conn net.Conn) (*stock, error) { return openStock(conn, t.cluster[node]) })
		if err != nil {
			return err
		}
		t.admins[node] = admin
	}
	admin := t.admins[node]
	watchdog := time.AfterFunc(t.timeout, admin.close)
	err := operation(admin.channel)
	if !watchdog.Stop() {
		err = fmt.Errorf("the broker did not answer within %s", t.timeout)
	}
	if err != nil {
		admin.close()
		delete(t.admins, node)
	}
	return err
}

func (t *topology) addQueue(ctx context.Context, node int, kind string) error {
	return t.on(ctx, node, func(ch *amqp.Channel) error {
		t.queues++
		_, err := ch.QueueDeclare(t.queue(t.queues-1), true, false, false, false, amqp.Table{amqp.QueueTypeArg: kind})
		return err
	})
}

func (t *topology) declare(ctx context.Context, w Workload) error {
	for i := range w.Queues {
		if err := t.addQueue(ctx, i, w.QueueType); err != nil {
			return err
		}
	}
	// A RabbitMQ node may not yet know of queues declared through another. It
	// does once it knows of a later change, so every node declares the exchange.
	for node := range t.cluster {
		if err := t.on(ctx, node, func(ch *amqp.Channel) error {
			t.hasExchange = true
			return ch.ExchangeDeclare(t.name, amqp.ExchangeFanout, true, false, false, false, nil)
		}); err != nil {
			return err
		}
	}
	for i := 0; w.Fanout && i < w.Queues; i++ {
		if err := t.on(ctx, 0, func(ch *amqp.Channel) error { return ch.QueueBind(t.queue(i), "", t.name, false, nil) }); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes what was declared, also after the run was interrupted.
func (t *topology) remove() (err error) {
	ctx := context.Background()
	for i := 0; i < t.queues && err == nil; i++ {
		err = t.on(ctx, 0, func(ch *amqp.Channel) error {
			_, err := ch.QueueDelete(t.queue(i), false, false, false)
			return err
		})
	}
	if t.hasExchange && err == nil {
		err = t.on(ctx, 0, func(ch *amqp.Channel) error { return ch.ExchangeDelete(t.name, false, false) })
	}
	for _, admin := range t.admins {
		admin.close()
	}
	if err != nil {
		return fmt.Errorf("could not delete the queues and exchange named %s*: %w", t.name, err)
	}
	return nil
}

// maxDeclares keeps a fast broker from ending up with minutes of deleting to do.
const maxDeclares = 5000

// declareRate declares quorum queues one after another through the first node,
// and returns how many it managed each second.
func declareRate(ctx context.Context, cluster Cluster, opts Options) (rate float64, err error) {
	t := newTopology(cluster, opts.Timeout)
	defer func() { err = errors.Join(err, t.remove()) }()
	if err := t.addQueue(ctx, 0, amqp.QueueTypeQuorum); err != nil { // connects, and warms up
		return 0, err
	}
	start, declared := time.Now(), 0
	for ; declared < maxDeclares && time.Since(start) < opts.Duration; declared++ {
		if err := t.addQueue(ctx, 0, amqp.QueueTypeQuorum); err != nil {
			return 0, err
		}
	}
	return float64(declared) / time.Since(start).Seconds(), nil
}
