//go:build chaos

package chaos

import (
	"fmt"
	"testing"

	"github.com/warrenmq/warren/e2e/chaos/lab"
	"github.com/warrenmq/warren/e2e/harness"
)

// Each node has its turn, so one of them leads the metadata too.
func TestLeaderWhoseDiskHangsGivesWay(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	c := harness.Start(t, 3, l.Host, l.Disk)
	for i, victim := range c.Nodes {
		queue, client := fmt.Sprint("led-by-", victim.Name), harness.Connect(t, c.Nodes[(i+1)%3].URL())
		harness.Connect(t, victim.URL()).DeclareQueue(queue, nil)
		harness.WaitFor(t, "the victim to lead", func() bool { return c.Leader(queue) == victim })
		client.Put(queue, "before")

		resume := l.Hang(victim)
		confirmation := client.Begin("", queue, harness.Text("during"))
		harness.Open(t, client.Conn).DeclareQueue(queue+"-2", nil)
		harness.Equal(t, "confirmed", client.Confirmed(confirmation), true)
		resume()

		victim.WaitReady()
		harness.Connect(t, victim.URL()).Drain(queue, "before", "during")
	}
}
