package access

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestEveryFlagIsDocumentedWithItsVariable(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/configuration.md")
	harness.Check(t, err)
	help := harness.Output(t, harness.Command(t, "serve", "--help"))
	found := func(text, pattern string) (names []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			names = append(names, match[1])
		}
		slices.Sort(names)
		return names
	}
	flags := found(help, `(?m)^ {2,6}(--[a-z-]+)`)
	harness.Equal(t, "--data-dir was found", slices.Contains(flags, "--data-dir"), true)
	harness.Equal(t, "documented flags", found(string(page), "(?m)^\\| `(--[a-z-]+)`"), flags)
	harness.Equal(t, "documented variables", found(string(page), "\\| `(WARREN_[A-Z_]+)` \\|"), found(help, `\$(WARREN_[A-Z_]+)`))
}
