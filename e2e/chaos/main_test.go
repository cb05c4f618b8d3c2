//go:build !chaos

package chaos

import (
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
