package scene

import (
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

// Err keeps only the error of a call's two results.
func Err[T any](_ T, err error) error { return err }

// Numbers returns the bodies "0" up to but not including n.
func Numbers(n int) []string {
	bodies := make([]string, n)
	for i := range bodies {
		bodies[i] = strconv.Itoa(i)
	}
	return bodies
}

// Headed returns a persistent message with headers.
func Headed(body string, headers amqp.Table) amqp.Publishing {
	message := harness.Text(body)
	message.Headers = headers
	return message
}

// Expiring returns a persistent message with a time to live.
func Expiring(body string, ttl time.Duration) amqp.Publishing {
	message := harness.Text(body)
	message.Expiration = strconv.FormatInt(ttl.Milliseconds(), 10)
	return message
}

// Ranked returns a persistent message with a priority.
func Ranked(body string, priority uint8) amqp.Publishing {
	message := harness.Text(body)
	message.Priority = priority
	return message
}

// Death is the part of an x-death entry that identifies it.
type Death struct {
	Queue, Reason string
	Count         int64
}

// Died requires exactly these x-death entries, latest first, and returns them in full.
func Died(t testing.TB, delivery amqp.Delivery, want ...Death) []amqp.Table {
	t.Helper()
	var got []Death
	var tables []amqp.Table
	entries, _ := delivery.Headers["x-death"].([]any)
	for _, entry := range entries {
		table, _ := entry.(amqp.Table)
		var death Death
		death.Queue, _ = table["queue"].(string)
		death.Reason, _ = table["reason"].(string)
		death.Count, _ = table["count"].(int64)
		got, tables = append(got, death), append(tables, table)
	}
	harness.Equal(t, "x-death", got, want)
	return tables
}

// DiedOnce requires a single death.
func DiedOnce(t testing.TB, delivery amqp.Delivery, queue, reason string) amqp.Table {
	t.Helper()
	return Died(t, delivery, Death{Queue: queue, Reason: reason, Count: 1})[0]
}

// NotBefore requires that the delay has passed since start. A slow machine cannot fail it.
func NotBefore(t testing.TB, start time.Time, delay time.Duration) {
	t.Helper()
	const clockStep = time.Millisecond
	if passed := time.Since(start); passed < delay-clockStep {
		t.Fatalf("happened after %v, not the %v asked for", passed, delay)
	}
}

// Delayed returns a persistent message for an x-delayed-message exchange.
func Delayed(body string, delay time.Duration) amqp.Publishing {
	return Headed(body, amqp.Table{"x-delay": delay.Milliseconds()})
}

// Keyed returns a persistent message with a deduplication key.
func Keyed(body, key string) amqp.Publishing {
	return Headed(body, amqp.Table{"x-deduplication-header": key})
}
