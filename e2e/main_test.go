// Package e2e tests whole nodes and clusters: starting, stopping and failing over.
package e2e

import (
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
