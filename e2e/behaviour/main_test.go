// Package behaviour tests what Warren has in common with RabbitMQ. WARREN_TEST_URLS points
// it at the nodes of any broker, and it passes on RabbitMQ 4.2 with the consistent hash plugin.
package behaviour

import (
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
