package cli

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestPublishPeekConsume(t *testing.T) {
	t.Parallel()
	sh, _ := inOwnVhost(t)
	sh.run(incomplete, "publish", "q", "nowhere")
	sh.run(notFound, "consume", "q")
	sh.run(ok, "queue", "declare", "q")
	sh.reading("\xff\x00").run(ok, "publish", "q", "-p", "priority=3", "-p", "message_id=7", "-H", "tries=2")
	sh.reading("\ufeffone\r\n\x1b[31mtwo\nthree").run(ok, "publish", "q", "--lines")
	harness.Contains(t, sh.table("peek", "q", "--offset", "1"), `3 string one - q false 8 string \x1b[31mtwo`)

	peeked := parse[[]map[string]any](t, sh.run(ok, "peek", "q", "--json"))[0]
	harness.Equal(t, "payload", peeked["payload"], "/wA=")
	harness.Equal[any](t, "properties", peeked["properties"],
		map[string]any{"delivery_mode": 2.0, "priority": 3.0, "message_id": "7", "headers": map[string]any{"tries": 2.0}})
	harness.Equal(t, "consumed", parse[map[string]any](t, sh.run(ok, "consume", "q", "-n", "1", "--json")), peeked)
	harness.Equal(t, "bodies", sh.run(ok, "consume", "q"), "one\n\x1b[31mtwo\nthree\n")

	follower := harness.Spawn(t, sh.command("consume", "q", "--follow"))
	sh.run(ok, "publish", "q", "later")
	harness.WaitFor(t, "the message", func() bool { return strings.Contains(follower.Output(), "later") })
	follower.Signal(syscall.SIGINT)
	harness.Equal(t, "exit code", follower.Wait(), interrupted)
	harness.Equal(t, "what is left", sh.run(ok, "consume", "q"), "")
}

func TestConsumeKeepsWhatItCannotPrint(t *testing.T) {
	t.Parallel()
	sh, url := inOwnVhost(t)
	sh.run(ok, "queue", "declare", "q", "--auto-delete")
	client := harness.Connect(t, url)
	client.Put("q", "first", "second")

	reader, brokenPipe, err := os.Pipe()
	harness.Check(t, err)
	reader.Close()
	readOnly, err := os.Open(file(t, ""))
	harness.Check(t, err)
	for _, out := range []*os.File{brokenPipe, readOnly} {
		cmd := sh.command("consume", "q")
		cmd.Stdout = out
		harness.Equal(t, "it failed", cmd.Run() != nil, true)
		out.Close()
		client.WaitMessages("q", 2)
	}
	client.Drain("q", "first", "second")
}

func TestRedrive(t *testing.T) {
	t.Parallel()
	sh, url := inOwnVhost(t)
	client := harness.Connect(t, url)
	client.DeclareQueue("dead", nil)
	client.DeclareQueue("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	client.Put("dead", "never died")
	client.Put("work", "job")
	harness.Check(t, client.Take("work").Reject(false))
	client.WaitMessages("dead", 2)
	harness.Contains(t, sh.run(incomplete, "redrive", "dead"), "Moved 1, skipped 1, 1 remaining.")
	client.Drain("work", "job")
}

func TestManyLinesKeepTheirOrderAndRefusalsAreNamed(t *testing.T) {
	t.Parallel()
	const room = 5000
	sh, url := inOwnVhost(t)
	sh.run(ok, "queue", "declare", "q", "--arg", fmt.Sprint("x-max-length=", room), "--arg", "x-overflow=reject-publish")
	var lines []string
	for i := range room + 1 {
		lines = append(lines, strconv.Itoa(i))
	}
	harness.Contains(t, sh.reading(strings.Join(lines, "\n")).run(failed, "publish", "q", "--lines"), fmt.Sprint("refused line ", room+1, ","))
	harness.Contains(t, sh.run(failed, "publish", "q", "one more"), "refused")
	client := harness.Connect(t, url)
	harness.Expect(t, client.Subscribe("q", nil), lines[:room]...)
}
