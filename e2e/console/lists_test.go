//go:build browser

package console

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestQueuesArePagedSortedAndSearchedWithoutLosingFocus(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, 1).Nodes[0]
	b, client := enter(t, node.Endpoint), harness.Connect(t, node.URL())
	for i := range 51 {
		client.DeclareQueue(fmt.Sprintf("q%02d", i), nil)
	}
	client.Put("q07", "one")

	b.open("Queues")
	b.see(".pager", "1–50 of 51")
	b.click("Next")
	b.see(".pager", "51–51 of 51")
	b.click("Delete q50")
	b.submit("Delete queue")
	b.see(".pager", "1–50 of 50")

	b.click("Ready")
	b.see("tbody tr:first-child", "q07")
	b.press("/q4")
	b.see(".pager", "1–10 of 10")
	client.Put("q45", "one")
	b.see("tbody tr:first-child", "q45")
	b.until(`document.activeElement.value === "q4"`)

	// The focused row moves, and keeps the focus.
	b.until(`(shown("a[href$=q49]")[0].focus(), true)`)
	client.Put("q49", "one", "two")
	b.see("tbody tr:first-child", "q49")
	b.press(kb.Enter)
	b.see("h1", "q49")
	b.until(`(history.back(), true)`)
	b.see(".pager", "1–10 of 10")
	b.fill("[type=search]", "nothing (")
	b.see(".empty", "No queues match “nothing (”")

	// A browser would turn queues/%2F/./contents into the address of the queue named contents.
	b.do(chromedp.Evaluate[chromedp.Void](`location.hash = "#/queues/%2F/."`))
	b.see(".notice", "cannot address the name")
	b.until(`shown("main button").length === 0`)
}

func TestBadInputIsExplainedAndKept(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, 1).Nodes[0]
	b := enter(t, node.Endpoint)

	b.open("Queues")
	b.add("Add queue", "work")
	b.fillPair("args", "x-message-ttl", "soon")
	b.click("Add queue")
	b.see(".notice", "“x-message-ttl” must be a number")
	b.fillPair("args", "x-message-ttl", "-1")
	b.click("Add queue")
	b.until(`shown(".notice").some(({ innerText }) => innerText.includes("x-message-ttl") && !innerText.includes("must be a number."))`)
	b.fillPair("args", "x-message-ttl", "60000")
	b.submit("Add queue")
	b.see("tr", "work", "TTL")

	b.add("Add queue", "work")
	b.click("Add queue")
	b.see(".notice", "already taken")
	b.press(kb.Escape)
	b.until(`!document.querySelector("dialog")`)
}
