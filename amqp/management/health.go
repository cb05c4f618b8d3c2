package management

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/management/stats"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster"
)

const alivenessQueue = "aliveness-test"

// health is the outcome of a check, which has failed if it has a reason.
type health struct {
	Status    string   `json:"status"`
	Reason    string   `json:"reason,omitempty"`
	Alarms    []alarm  `json:"alarms,omitempty"`
	Shards    []uint64 `json:"shards,omitempty"`
	Port      int      `json:"port,omitempty"`
	Ports     []int    `json:"ports,omitempty"`
	Protocols []string `json:"protocols,omitempty"`
	// Missing is a port, or a list of protocols.
	Missing any `json:"missing,omitempty"`
}

type alarm struct {
	Node     string `json:"node"`
	Resource string `json:"resource"`
}

func (r *request) replyHealth(h health) error {
	if h.Status = "ok"; h.Reason == "" {
		return send(r, http.StatusOK, h)
	}
	h.Status = "failed"
	return send(r, http.StatusServiceUnavailable, h)
}

func (r *request) checkReady() error {
	select {
	case <-r.Prepared:
		if r.cluster.Ready() {
			return r.replyHealth(health{})
		}
	default:
	}
	return r.replyHealth(health{Reason: "this node cannot serve clients now"})
}

func (r *request) checkAlarms() error { return r.replyAlarms(r.Stats.Nodes(r.ctx)) }

func (r *request) checkLocalAlarms() error {
	return r.replyAlarms(map[string]stats.Node{r.cluster.Name(): r.Stats.LocalNode()})
}

func (r *request) replyAlarms(reports map[string]stats.Node) error {
	var h health
	for _, n := range r.showNodes(reports) {
		if n.MemoryAlarm {
			h.Alarms = append(h.Alarms, alarm{n.Name, "memory"})
		}
		if n.Running && n.DiskFreeAlarm {
			h.Alarms = append(h.Alarms, alarm{n.Name, "disk"})
		}
	}
	if h.Alarms != nil {
		h.Reason = "publishers are blocked by resource alarms"
	}
	return r.replyHealth(h)
}

// checkGroups fails if any group does.
func (r *request) checkGroups(reason string, fails func(cluster.GroupInfo) bool) error {
	var h health
	for _, g := range r.Stats.Groups(r.Stats.Nodes(r.ctx)) {
		if fails(g) {
			h.Reason, h.Shards = reason, append(h.Shards, g.ID)
		}
	}
	return r.replyHealth(h)
}

// checkVhosts looks at the shards, since any vhost may have queues on each.
func (r *request) checkVhosts() error {
	return r.checkGroups("some shards have no majority", func(g cluster.GroupInfo) bool { return stats.Spare(g) < 0 })
}

// checkQuorumCritical passes a group of one, as RabbitMQ does: waiting would not make it safer.
func (r *request) checkQuorumCritical() error {
	return r.checkGroups("some shards would lose their majority without this node", func(g cluster.GroupInfo) bool {
		return len(g.Replicas) > 1 && stats.Spare(g) <= 0 &&
			slices.ContainsFunc(g.Replicas, func(replica cluster.ReplicaInfo) bool { return replica.Node == r.cluster.Name() && replica.Voter })
	})
}

func (r *request) checkPort() error {
	port, err := strconv.Atoi(r.path["port"])
	if err != nil {
		return badRequest("'%s' is not a port", r.path["port"])
	}
	ports := mapped(r.Stats.Listeners, func(l stats.Listener) int { return l.Port })
	if slices.Contains(ports, port) {
		return r.replyHealth(health{Port: port})
	}
	return r.replyHealth(health{Reason: "No active listener", Missing: port, Ports: ports})
}

var protocolAliases = map[string]string{"amqp091": "amqp", "amqp0-9-1": "amqp", "amqps": "amqp/ssl", "amqp091/ssl": "amqp/ssl", "http_api": "http"}

func (r *request) checkProtocols() error {
	h := health{Protocols: mapped(r.Stats.Listeners, func(l stats.Listener) string { return l.Protocol })}
	missing := slices.DeleteFunc(strings.Split(strings.ToLower(r.path["protocols"]), ","), func(name string) bool {
		return slices.Contains(h.Protocols, name) || slices.Contains(h.Protocols, protocolAliases[name])
	})
	if len(missing) > 0 {
		h.Reason, h.Missing = "No active listener", missing
	}
	return r.replyHealth(h)
}

var daysPerUnit = map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}

func (r *request) checkCertificate() error {
	within, err := strconv.ParseUint(r.path["within"], 10, 16)
	days := daysPerUnit[r.path["unit"]]
	if err != nil || days == 0 {
		return badRequest("expected a number, and then days, weeks, months or years")
	}
	var h health
	if r.CertificateExpiry != nil {
		if expiry := r.CertificateExpiry(); expiry.Before(time.Now().AddDate(0, 0, int(within)*days)) {
			h.Reason = fmt.Sprintf("the certificate expires at %s", expiry.UTC().Format(time.RFC3339))
		}
	}
	return r.replyHealth(h)
}

// testAliveness passes a message through a queue. Tests that overlap may take
// each other's messages, but each adds one before it takes one.
func (r *request) testAliveness(client *broker.Client) error {
	if _, err := client.DeclareQueue(r.ctx, &wire.QueueDeclare{Queue: alivenessQueue}); err != nil {
		return err
	}
	q, err := client.ReadableQueue(r.ctx, alivenessQueue)
	if err == nil {
		_, err = client.Publish(r.ctx, broker.Message{RoutingKey: []byte(alivenessQueue), Properties: wire.Properties{}.Without(wire.Headers)})
	}
	if err != nil {
		return err
	}
	err = client.Borrow(r.ctx, q, func(source *broker.Consumer) error {
		_, _, found, err := source.Get(r.ctx, true)
		if err == nil && !found {
			return errors.New("the test message did not arrive")
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.replyHealth(health{})
}
