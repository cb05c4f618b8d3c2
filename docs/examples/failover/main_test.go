package main

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestEveryMessageArrivesOnceAlthoughTheClientsNodeDies(t *testing.T) {
	c := harness.Start(t, 3)
	e := example{Queue: "example", Count: 50}
	for _, n := range c.Nodes {
		e.URLs = append(e.URLs, n.URL())
	}
	printed, out := io.Pipe()
	go func() { out.CloseWithError(e.run(t.Context(), out)) }()
	defer time.AfterFunc(harness.Patience, func() { out.CloseWithError(fmt.Errorf("not done after %v", harness.Patience)) }).Stop()

	var got, want []string
	lines := bufio.NewScanner(printed)
	for lines.Scan() {
		if got = append(got, lines.Text()); len(got) == 10 {
			c.Nodes[0].Kill()
		}
	}
	harness.Check(t, lines.Err())
	for i := range e.Count {
		want = append(want, fmt.Sprint("received ", i+1))
	}
	slices.Sort(got)
	slices.Sort(want)
	harness.Equal(t, "output", got, want)
}
