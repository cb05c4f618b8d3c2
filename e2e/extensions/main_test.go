// Package extensions tests what Warren does and RabbitMQ 4.2 does not.
package extensions

import (
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
