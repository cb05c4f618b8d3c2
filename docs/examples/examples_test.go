package main

import (
	"os"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestExamplesPrintWhatThePageShows(t *testing.T) {
	page, err := os.ReadFile("../examples.md")
	harness.Check(t, err)
	url := harness.Start(t, 1).Nodes[0].URL()
	for name := range examples {
		t.Run(name, func(t *testing.T) {
			for range 2 {
				var out strings.Builder
				done := make(chan error, 1)
				go func() { done <- run(name, url, &out) }()
				harness.Check(t, harness.Receive(t, done))
				harness.Contains(t, string(page), "$ go run ./docs/examples "+name+"\n"+out.String()+"```")
			}
		})
	}
}
