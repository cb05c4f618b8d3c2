//go:build compat

package compat

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

const javaClassPath = "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-simple.jar"

func java(source string, args ...string) *exec.Cmd {
	return client("java", append([]string{"-cp", javaClassPath, source}, args...))
}

func python(t *testing.T, args []string, variables ...string) *exec.Cmd {
	return client(tool(t, "python/bin/python"), args, append(variables, "PYTHONDONTWRITEBYTECODE=1")...)
}

func TestJava(t *testing.T) {
	t.Parallel()
	succeed(t, java("Messaging.java", harness.URLs(t)...))
}

func TestJavaRecoversFromABrokenSocket(t *testing.T) {
	t.Parallel()
	succeed(t, java("Recovery.java", append([]string{"break-socket"}, harness.URLs(t)...)...))
}

func TestJavaRecoversFromAKilledNode(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	program := harness.Spawn(t, java("Recovery.java", "wait", c.Nodes[0].URL(), c.Nodes[1].URL(), c.Nodes[2].URL()))
	harness.WaitFor(t, "the client to name its node", func() bool {
		for _, n := range c.Nodes {
			if strings.Contains(program.Output(), "working through "+n.AMQPAddr) {
				n.Kill()
				return true
			}
		}
		return false
	})
	harness.Equal(t, "exit code", program.WaitUpTo(programLimit), 0)
}

func TestPika(t *testing.T) {
	t.Parallel()
	succeed(t, python(t, append([]string{"with_pika.py"}, harness.URLs(t)...)))
}

func TestAmqplib(t *testing.T) {
	t.Parallel()
	succeed(t, client("node", append([]string{"with_amqplib.js"}, harness.URLs(t)...), "NODE_PATH="+tool(t, "node_modules")))
}

// On classic queues the worker holds countdown tasks under a global prefetch that it raises.
// On quorum queues they wait in the broker, in a chain of 28 queues with TTLs.
func TestCelery(t *testing.T) {
	t.Parallel()
	for _, queueType := range []string{"classic", "quorum"} {
		t.Run(queueType, func(t *testing.T) {
			t.Parallel()
			urls := harness.URLs(t)
			queue, kind := "QUEUE="+harness.Name(t), "QUEUE_TYPE="+queueType
			worker := harness.Spawn(t, python(t, []string{"with_celery.py", "work"}, queue, kind, "BROKER="+urls[0]))
			harness.WaitFor(t, "the worker to start", func() bool { return strings.Contains(worker.Output(), " ready.") })
			succeed(t, python(t, []string{"with_celery.py", "call"}, queue, kind, "BROKER="+urls[1]))
		})
	}
}
