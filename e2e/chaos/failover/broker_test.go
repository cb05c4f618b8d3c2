//go:build chaos

package failover

import (
	"os"
	"testing"

	"github.com/warrenmq/warren/e2e/chaos/lab"
	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/rig"
)

// The commands that cut another broker's node off, and undo that.
const (
	cutVariable  = "FAILOVER_CUT"
	healVariable = "FAILOVER_HEAL"
)

func TestMain(m *testing.M) {
	if os.Getenv(rig.URLsVariable) == "" {
		lab.Isolate()
	}
	harness.Main(m)
}

type broker interface {
	rig.Broker
	cutOff(node int)
	heal(node int)
}

func newBroker(b *testing.B) broker {
	if other := rig.Other(b); other != nil {
		return external{other}
	}
	network := lab.New(b)
	return warren{rig.Warren{Cluster: harness.Start(b, rig.Size, network.Host)}, network}
}

type warren struct {
	rig.Warren
	network *lab.Lab
}

func (w warren) heal(int) { w.network.Heal() }

func (w warren) cutOff(node int) {
	w.network.Split(w.Nodes[node:node+1], w.Except(w.Nodes[node].Name))
}

type external struct{ *rig.External }

func (e external) cutOff(node int) { e.Shell(cutVariable, node) }
func (e external) heal(node int)   { e.Shell(healVariable, node) }
