//go:build browser

// Package console drives the web console in headless Chromium, which install.sh installs.
package console

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// browser uses the console as a person does, with real clicks and keys. Each method waits
// until it can act. While a dialog is open, it sees only the dialog.
type browser struct {
	t    *testing.T
	ctx  context.Context
	base string
}

// visit opens a node's console. A script error or a breach of the content policy fails the test.
func visit(t *testing.T, node harness.Endpoint) *browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("run e2e/console/install.sh first: %v", err)
	}
	// chromedp adds --no-sandbox by itself, and only for root.
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	ctx, closeTab := chromedp.NewContext(allocator)
	messages, drained := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(drained)
		for message, err := range messages {
			// Chromium also logs each refusal by the API, and those are expected.
			refusal := message.Source == "network" && strings.Contains(message.URL, "/api/")
			if err == nil && !refusal && (message.IsException() || message.Type == chromedp.ConsoleError) {
				t.Errorf("the browser reports: %v", message)
			}
		}
	}()
	b := &browser{t: t, ctx: ctx, base: "http://" + node.HTTPAddr + "/"}
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		<-drained
	})
	b.do(chromedp.Navigate(b.base))
	return b
}

// enter is visit, logged in as guest.
func enter(t *testing.T, node harness.Endpoint) *browser {
	t.Helper()
	b := visit(t, node)
	b.logIn("guest", "guest")
	b.see("nav", "Overview")
	return b
}

func (b *browser) logIn(user, password string) {
	b.t.Helper()
	b.fill("[name=username]", user)
	b.fill("[name=password]", password)
	b.click("Log in")
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	harness.Check(b.t, chromedp.Do(b.ctx, steps...))
}

const scriptPrelude = `
	const scope = document.querySelector("dialog[open]") ?? document;
	const shown = (selector) => [...scope.querySelectorAll(selector)].filter((element) => element.checkVisibility());`

const describePage = `[
	document.body.innerText,
	"the tab is " + document.visibilityState,
	"focus is on " + document.activeElement.outerHTML.slice(0, 200),
	"dialog open: " + document.querySelector("dialog")?.open,
].join("\n")`

// await runs a script until it throws nothing, and returns its result. Each %s is an argument, as JSON.
func await[Result any](b *browser, script string, arguments ...string) (result Result) {
	b.t.Helper()
	var literals []any
	for _, argument := range arguments {
		literal, err := json.Marshal(argument)
		harness.Check(b.t, err)
		literals = append(literals, literal)
	}
	script = fmt.Sprintf(script, literals...)
	harness.Eventually(b.t, func() (err error) {
		if result, err = chromedp.Run(b.ctx, chromedp.Evaluate[Result]("(() => {"+scriptPrelude+script+"})()")); err != nil {
			page, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](describePage))
			return fmt.Errorf("%s\n%w\nthe page says:\n%s", script, err, page)
		}
		return nil
	})
	return result
}

// until waits for a condition written in JavaScript.
func (b *browser) until(condition string, arguments ...string) {
	b.t.Helper()
	await[bool](b, `if (!(`+condition+`)) throw "it does not hold"; return true`, arguments...)
}

// see waits until one element that matches the selector shows all the texts.
func (b *browser) see(selector string, texts ...string) {
	b.t.Helper()
	b.until(`shown(%s).some((element) => [`+strings.Repeat("%s,", len(texts))+`].every((text) => element.innerText.includes(text)))`,
		append([]string{selector}, texts...)...)
}

// click presses the first button or link with that label.
func (b *browser) click(label string) {
	b.t.Helper()
	b.clickOn(`shown("a, button").find((element) => (element.ariaLabel ?? element.textContent) === %s)`, label)
}

func (b *browser) clickOn(find, argument string) {
	b.t.Helper()
	point := await[[2]float64](b, `const target = `+find+`;
		target.scrollIntoView({ block: "center" });
		const { x, y, width, height } = target.getClientRects()[0];
		return [x + width / 2, y + height / 2]`, argument)
	b.do(chromedp.MouseClickXY(point[0], point[1]))
}

// clickFirst presses the first element that matches the selector.
func (b *browser) clickFirst(selector string) {
	b.t.Helper()
	b.clickOn(`shown(%s)[0]`, selector)
}

// submit presses a dialog's button and waits until the dialog has closed.
func (b *browser) submit(label string) {
	b.t.Helper()
	b.click(label)
	b.until(`!document.querySelector("dialog")`)
}

// fill replaces what an input holds.
func (b *browser) fill(selector, text string) {
	b.t.Helper()
	await[bool](b, `const [input] = shown(%s); input.focus(); input.select(); return true`, selector)
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text})
	harness.Check(b.t, err)
}

// fillPair fills the first row of a table of arguments or headers.
func (b *browser) fillPair(field, name, value string) {
	b.t.Helper()
	b.fill("[name="+field+"] [aria-label=Name]", name)
	b.fill("[name="+field+"] [aria-label=Value]", value)
}

// choose picks an option by typing its first letters.
func (b *browser) choose(selector, option string) {
	b.t.Helper()
	await[bool](b, `shown(%s)[0].focus(); return true`, selector)
	b.press(option)
	b.until(`document.activeElement.value === %s`, option)
}

// press puts each character in its key-down event, as a keyboard does, so that the page can prevent it.
func (b *browser) press(keys string) {
	b.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []*input.DispatchKeyEventParams{down, up} {
			_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, *event)
			harness.Check(b.t, err)
		}
	}
}

// open follows a link to the page with that title.
func (b *browser) open(title string) {
	b.t.Helper()
	b.click(title)
	b.until(`shown("[data-state=live] h1")[0]?.textContent === %s`, title)
}

// add fills in the name in the dialog that the button opens, and leaves it open.
func (b *browser) add(button, name string) {
	b.t.Helper()
	b.click(button)
	b.fill("[name=name]", name)
}
