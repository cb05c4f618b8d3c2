// Package migrate copies a running broker's definitions into Warren and moves its messages there.
package migrate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/cmd/internal/client"
)

const (
	// moverName is the user that publishes in Warren, and exists only during a run. It may
	// set any user id and origin, and what the definitions say of other users cannot affect it.
	moverName = "warren-migrate"
	// parallelQueues is how many queues are moved at once.
	parallelQueues = 4
	// maxPasses bounds the visits to a queue. A later pass picks up what was
	// published or dead-lettered into it while the others were being moved.
	maxPasses = 3
	// consumerGrace gives the source time to notice that an earlier run was killed.
	consumerGrace = time.Second
	// closeTimeout bounds each step of cleaning up.
	closeTimeout = 10 * time.Second
)

var errConsumers = errors.New("it has consumers at the source; stop them, or compete with them by --force")

// Options are the user's choices.
type Options struct {
	Only            string         `enum:"all,definitions,messages" default:"all" help:"What to migrate: ${enum}."`
	Vhost           string         `help:"Move the messages of this vhost only."`
	Queues          *regexp.Regexp `placeholder:"REGEXP" help:"Move the messages of matching queues only."`
	Window          uint16         `default:"1000" help:"How many of a queue's messages may be under way, and so be repeated after a kill."`
	SkipUnsupported bool           `help:"Leave out streams, shovels and federation upstreams, rather than refuse."`
	Force           bool           `env:"-" help:"Also move queues that have consumers, or whose limits may drop messages."`
}

// Migration is one run.
type Migration struct {
	Options
	Source, Target *client.Client
	// Note and Moved report progress, from several goroutines.
	Note  func(text string)
	Moved func(messages int)
}

// Outcome is what became of a queue's messages.
type Outcome struct {
	Vhost string `json:"vhost"`
	Queue string `json:"queue"`
	Moved int    `json:"moved"`
	// Left counts the ready messages at the source, and Problem says why they are there.
	Left    int    `json:"left"`
	Problem string `json:"problem,omitempty"`
}

// job is a queue across the passes.
type job struct {
	queue
	moved, left int
	err         error
}

// Run returns an outcome for each queue that had messages or a problem, also together with an error.
// When ctx ends it finishes what is under way, so that the next run repeats nothing.
func (m *Migration) Run(ctx context.Context) ([]Outcome, error) {
	if m.Window == 0 {
		return nil, errors.New("--window must be at least 1")
	}
	if m.Source.API.String() == m.Target.API.String() {
		return nil, fmt.Errorf("%s is both the source and the target: name Warren with --api-url", m.Source.API)
	}
	if m.Only != "messages" {
		if err := m.copyDefinitions(ctx); err != nil || m.Only == "definitions" {
			return nil, err
		}
	}
	byVhost, err := m.listJobs(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the source's queues: %w", err)
	}
	err = m.asMover(ctx, func(mover *client.Client) {
		for _, jobs := range byVhost {
			if err := m.moveVhost(ctx, mover, jobs); err != nil {
				for _, j := range jobs {
					j.err = err
				}
			}
		}
	})
	outcomes := []Outcome{}
	for _, j := range slices.Concat(byVhost...) {
		outcome := Outcome{Vhost: j.Vhost, Queue: j.Name, Moved: j.moved, Left: j.left}
		if j.err != nil {
			outcome.Problem = j.err.Error()
		} else if j.left > 0 {
			outcome.Problem = "messages are still arriving at the source"
		}
		if outcome.Moved > 0 || outcome.Problem != "" {
			outcomes = append(outcomes, outcome)
		}
	}
	return outcomes, err
}

// listJobs returns the chosen queues, a list for each vhost.
func (m *Migration) listJobs(ctx context.Context) (byVhost [][]*job, err error) {
	queues, err := client.Get[[]queue](ctx, m.Source, client.Path("queues", m.Vhost))
	slices.SortFunc(queues, func(a, b queue) int { return cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name)) })
	for _, q := range queues {
		if q.Type == stream || q.Exclusive && q.Ready == 0 || m.Queues != nil && !m.Queues.MatchString(q.Name) {
			continue
		}
		if len(byVhost) == 0 || byVhost[len(byVhost)-1][0].Vhost != q.Vhost {
			byVhost = append(byVhost, nil)
		}
		last := &byVhost[len(byVhost)-1]
		*last = append(*last, &job{queue: q, left: q.Ready})
	}
	return byVhost, err
}

// asMover lends work a login in Warren whose password nobody else knows.
func (m *Migration) asMover(ctx context.Context, work func(mover *client.Client)) (err error) {
	mover, path := m.Target.Config, client.Path("users", moverName)
	mover.User, mover.Password = moverName, rand.Text()
	if mover.AMQP, err = m.Target.AMQPAddress(ctx); err != nil {
		return err
	}
	if err := m.Target.Put(ctx, path, client.Object{"password": mover.Password, "tags": "impersonator"}); err != nil {
		return fmt.Errorf("create the user '%s' in Warren: %w", moverName, err)
	}
	work(client.New(mover))
	cleanUp, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if err := m.Target.Delete(cleanUp, path); err != nil {
		return fmt.Errorf("delete the user '%s' in Warren: %w", moverName, err)
	}
	return ctx.Err()
}

func (m *Migration) moveVhost(ctx context.Context, mover *client.Client, jobs []*job) error {
	vhost := jobs[0].Vhost
	grant := client.Object{"configure": "", "write": `^amq\.default$`, "read": ""}
	if err := m.Target.Put(ctx, client.Path("permissions", vhost, moverName), grant); err != nil {
		return err
	}
	source, err := m.Source.Dial(ctx, vhost)
	if err != nil {
		return err
	}
	defer hangUp(source)
	target, err := mover.Dial(ctx, vhost)
	if err != nil {
		return err
	}
	defer hangUp(target)

	for range maxPasses {
		before := totalMoved(jobs)
		var moving errgroup.Group
		moving.SetLimit(parallelQueues)
		for _, j := range jobs {
			// Any other failure would recur, and each try counts against the messages' delivery limit.
			if j.err == nil || errors.Is(j.err, errConsumers) {
				moving.Go(func() error {
					j.err = m.moveQueue(ctx, j, source, target)
					return nil
				})
			}
		}
		_ = moving.Wait() // Each job keeps its own error.
		if slices.ContainsFunc(jobs, func(j *job) bool { return errors.Is(j.err, errConsumers) }) {
			time.Sleep(consumerGrace)
		} else if totalMoved(jobs) == before {
			break
		}
	}
	return nil
}

func hangUp(conn *amqp.Connection) { _ = conn.CloseDeadline(time.Now().Add(closeTimeout)) }

func totalMoved(jobs []*job) (total int) {
	for _, j := range jobs {
		total += j.moved
	}
	return total
}

// moveQueue moves what the queue holds now, if that is safe.
func (m *Migration) moveQueue(ctx context.Context, j *job, source, target *amqp.Connection) error {
	if j.Exclusive {
		return errors.New("it is exclusive, so only its own connection can read it")
	}
	if ctx.Err() != nil {
		return errInterrupted
	}
	from, err := source.Channel()
	if err != nil {
		return err
	}
	defer from.Close()
	t := transfer{from: from, queue: j.queue, report: m.Moved}
	state, err := t.inspect()
	if err != nil {
		return err
	}
	if j.left = state.Messages; state.Consumers > 0 && !m.Force {
		return errConsumers // even if none is ready: they may hold some, and give them back
	} else if j.left == 0 {
		return nil
	}
	if t.queue, err = j.lookUp(ctx, m.Source); err != nil {
		return fmt.Errorf("at the source: %w", err)
	}
	destination, err := j.lookUp(ctx, m.Target)
	if err != nil {
		return fmt.Errorf("in Warren: %w", err)
	}
	if err := checkMove(t.queue, destination, j.left); err != nil && !m.Force {
		return err
	}
	if t.to, err = target.Channel(); err != nil {
		return err
	}
	defer t.to.Close()

	started := time.Now()
	err = t.run(ctx, j.left, t.queue.window(int(m.Window)))
	j.moved, j.left = j.moved+t.moved, max(j.left-t.moved, 0)
	// The answer also shows that the acks have reached the queue, which closing the channel could overtake.
	state, unknown := t.inspect()
	if unknown == nil {
		j.left = state.Messages + t.taken - t.moved
	}
	m.Note(fmt.Sprintf("Moved %d from '%s' in vhost '%s' in %v.", t.moved, j.Name, j.Vhost, time.Since(started).Round(time.Millisecond)))
	return cmp.Or(err, unknown)
}
