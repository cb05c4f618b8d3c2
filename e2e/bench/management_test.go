package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/rig"
)

func (s *site) api() harness.Endpoint {
	if warren, ours := s.Broker.(rig.Warren); ours {
		return warren.Nodes[0].Endpoint
	}
	return harness.Endpoint{HTTPAddr: *otherHTTP}
}

func (s *site) request(method, path, body string) []byte {
	status, reply, err := s.api().Request(method, path, strings.NewReader(body))
	if err != nil || status >= http.StatusMultipleChoices {
		s.b.Fatalf("%s %s: %d %s %v", method, path, status, reply, err)
	}
	return reply
}

func (s *site) countItems(reply []byte) int {
	var items []json.RawMessage
	harness.Check(s.b, json.Unmarshal(reply, &items))
	return len(items)
}

func httpPublish(s *site, bytes int) round {
	const batch = 20
	queue := s.queue(nil)
	message := fmt.Sprintf(`{"routing_key":%q,"properties":{"delivery_mode":2},"payload_encoding":"string","payload":%q}`, queue, strings.Repeat("x", bytes))
	return func() int {
		for range batch {
			s.request(http.MethodPost, "/api/exchanges/%2F/amq.default/publish", message)
		}
		return s.purge(queue, batch)
	}
}

func httpGet(s *site, count int) round {
	queue := s.queue(nil)
	query := fmt.Sprintf(`{"count":%d,"ackmode":"ack_requeue_false","encoding":"auto"}`, count)
	return func() int {
		s.publish("", count, to(queue))
		harness.Equal(s.b, "messages", s.countItems(s.request(http.MethodPost, "/api/queues/%2F/"+queue+"/get", query)), count)
		return count
	}
}

func httpList(s *site, count int) round {
	s.manyQueues(count)
	return func() int {
		harness.Equal(s.b, "queues", s.countItems(s.request(http.MethodGet, "/api/queues", "")), count)
		return count
	}
}

func (s *site) command(input []byte, args ...string) []byte {
	cmd := harness.Command(s.b, append(args, "--api-url", "http://"+s.api().HTTPAddr)...)
	cmd.Stdin = bytes.NewReader(input)
	return []byte(harness.Output(s.b, cmd))
}

func commandPublish(s *site, count int) round {
	queue, lines := s.queue(nil), bytes.Repeat([]byte(strings.Repeat("x", len(body))+"\n"), count)
	return func() int {
		s.command(lines, "publish", "--lines", queue)
		return s.purge(queue, count)
	}
}

func commandConsume(s *site, count int) round {
	queue := s.queue(nil)
	return func() int {
		s.publish("", count, to(queue))
		harness.Equal(s.b, "lines", bytes.Count(s.command(nil, "consume", queue), []byte("\n")), count)
		return count
	}
}

func commandList(s *site, count int) round {
	s.defineQueues(count)
	return func() int {
		harness.Equal(s.b, "lines after the heading", bytes.Count(s.command(nil, "queue", "list"), []byte("\n"))-1, count)
		return count
	}
}
