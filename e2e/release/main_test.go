// Package release tests what a release promises: that later builds open its data, and, under
// the build tag deploy, that its archives and packages work.
package release

import (
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
