package bench

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

// eachClient returns a round in which every client, on a connection of its own, takes a few steps.
func eachClient(s *site, count int, prepare func(*harness.Client) (step func(i int) error)) round {
	const steps = 5
	var clients []func(int) error
	for range count {
		clients = append(clients, prepare(harness.Connect(s.b, s.URL(0))))
	}
	return func() int {
		s.parallel(count, func(client int) (err error) {
			for i := 0; i < steps && err == nil; i++ {
				err = clients[client](i)
			}
			return err
		})
		return count * steps
	}
}

// sharedConnection commits transactions of one message on many channels of one connection.
func sharedConnection(s *site, channels int) round {
	const commits = 20
	queue, conn := s.queue(nil), harness.Dial(s.b, s.URL(0))
	var clients []*harness.Client
	for i := range channels {
		clients = append(clients, harness.Open(s.b, conn))
		harness.Check(s.b, clients[i].Tx())
	}
	return func() int {
		s.parallel(channels, func(i int) (err error) {
			for n := 0; n < commits && err == nil; n++ {
				err = errors.Join(clients[i].Publish("", queue, false, false, persistent(body)), clients[i].TxCommit())
			}
			return err
		})
		return s.purge(queue, channels*commits)
	}
}

func directReplyTo(*site, *harness.Client) string { return "amq.rabbitmq.reply-to" }

// exclusiveQueue is, in RabbitMQ, neither replicated nor written to disk.
func exclusiveQueue(s *site, caller *harness.Client) string {
	queue, err := caller.QueueDeclare("", false, false, true, false, nil)
	harness.Check(s.b, err)
	return queue.Name
}

func rpc(replyQueue func(*site, *harness.Client) string) func(*site, int) round {
	return func(s *site, callers int) round {
		queue := s.queue(nil)
		requests := s.consumer.Subscribe(queue, nil)
		go func() {
			for request := range requests { // After a failure here, a caller gets no answer and says so.
				_ = s.consumer.Publish("", request.ReplyTo, false, false, amqp.Publishing{CorrelationId: request.CorrelationId, Body: request.Body})
				_ = ack(request)
			}
		}()
		return eachClient(s, callers, func(caller *harness.Client) func(int) error {
			request := persistent(body)
			request.ReplyTo = replyQueue(s, caller)
			replies, err := caller.Consume(request.ReplyTo, "", true, false, false, false, nil)
			harness.Check(s.b, err)
			return func(i int) error {
				request.CorrelationId = strconv.Itoa(i)
				if err := caller.Publish("", queue, false, false, request); err != nil {
					return err
				}
				select {
				case reply := <-replies:
					if reply.CorrelationId != request.CorrelationId {
						return fmt.Errorf("request %d got the answer to %q", i, reply.CorrelationId)
					}
					return nil
				case <-time.After(harness.Patience):
					return errors.New("a request got no answer")
				}
			}
		})
	}
}

func connectionChurn(s *site, clients int) round {
	return eachClient(s, clients, func(*harness.Client) func(int) error {
		return func(int) error {
			conn, err := amqp.Dial(s.URL(0))
			if err != nil {
				return err
			}
			_, err = conn.Channel()
			return errors.Join(err, conn.Close())
		}
	})
}

func channelChurn(s *site, clients int) round {
	return eachClient(s, clients, func(client *harness.Client) func(int) error {
		return func(int) error {
			ch, err := client.Conn.Channel()
			if err != nil {
				return err
			}
			return ch.Close()
		}
	})
}

// queueChurn declares and deletes queues that are exclusive, or else quorum queues.
func queueChurn(exclusive bool) func(*site, int) round {
	args := quorum(nil)
	if exclusive {
		args = nil
	}
	return func(s *site, clients int) round {
		return eachClient(s, clients, func(client *harness.Client) func(int) error {
			prefix, made := harness.Name(s.b), 0
			return func(int) error {
				made++
				queue, err := client.QueueDeclare(fmt.Sprint(prefix, made), !exclusive, false, exclusive, false, args)
				if err == nil {
					_, err = client.QueueDelete(queue.Name, false, false, false)
				}
				return err
			}
		})
	}
}
