//go:build browser

package console

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

const markup = "<img src=x onerror=alert(1)>"

func TestAMessageIsPublishedBrowsedAndRedriven(t *testing.T) {
	t.Parallel()
	const exchange, graveyard, largeID = "shop/été 100%?#", "dead/letters ✝", "9007199254740993"
	node := harness.Start(t, 1).Nodes[0]
	b, client := enter(t, node.Endpoint), harness.Connect(t, node.URL())

	b.open("Exchanges")
	b.add("Add exchange", exchange)
	b.choose("[name=type]", "topic")
	b.submit("Add exchange")

	b.open("Queues")
	b.see(".empty", "No queues yet")
	b.add("Add queue", graveyard)
	b.submit("Add queue")
	b.add("Add queue", markup)
	b.fillPair("args", "x-dead-letter-exchange", "amq.fanout")
	b.submit("Add queue")
	client.Bind(graveyard, "amq.fanout", "")

	b.open(markup)
	b.click("Add binding")
	b.fill("[name=source]", exchange)
	b.fill("[name=key]", "order/eu.#")
	b.submit("Bind")
	b.see("[aria-label=Bindings] tr", exchange, "order/eu.#")

	b.open(exchange)
	b.fill("[name=key]", "invoice.paid")
	b.click("Test route")
	b.see(".result", "Reaches no queue")
	b.fill("[name=key]", "order/eu.paid")
	b.click("Test route")
	b.see(".result", "Reaches 1 queue", markup)

	b.click("Publish")
	b.fill("[name=payload]", markup)
	b.fillPair("headers", markup, largeID)
	b.choose("[name=headers] select", "number")
	b.click("Publish message")
	b.see(".notice", "No queue took the message")
	b.fill("[name=key]", "order/eu.paid")
	b.submit("Publish message")

	b.open(markup)
	b.click("Publish")
	b.fill("[name=payload]", "second")
	b.submit("Publish message")
	b.see(".tile", "Ready\n2")
	b.click("Browse")
	b.clickFirst(".message summary")
	b.see(".message .facts", "order/eu.paid", markup, largeID)
	b.see(".message pre", markup)
	b.until(`shown("main img").length === 0 && document.title.startsWith(%s)`, markup)

	for _, body := range []string{markup, "second"} {
		delivery := client.Take(markup)
		harness.Equal(t, "body after browsing", string(delivery.Body), body)
		harness.Equal(t, "redelivered after browsing", delivery.Redelivered, false)
		harness.Check(t, delivery.Reject(false))
	}
	client.WaitMessages(graveyard, 2)

	b.open("Queues")
	b.open(graveyard)
	b.click("Browse")
	b.see(".message", "second", "dead letter: rejected")
	b.click("Redrive")
	b.submit("Redrive messages")
	b.see(".toast", "Moved 2 messages")
	b.see(".empty", "No messages are ready")
	harness.Equal(t, "header", client.Drain(markup, markup, "second")[0].Headers[markup], any(int64(9007199254740993)))

	b.open("Bindings")
	b.click("Unbind " + markup + " from " + exchange)
	b.submit("Unbind")
	b.open("Exchanges")
	b.open(exchange)
	b.see("[aria-label='Routes to']", "No bindings")
	b.click("Delete")
	b.submit("Delete exchange")
	harness.Equal(t, "exchange exists", client.HasExchange(exchange), false)
}

func TestALongQueueIsBrowsedByPageAndPurgedOnlyWhenConfirmed(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, 1).Nodes[0]
	b, client := enter(t, node.Endpoint), harness.Connect(t, node.URL())
	client.DeclareQueue("work", nil)
	for range 20 {
		client.Put("work", "filler")
	}
	client.Send("", "work", amqp.Publishing{Body: []byte{0xff, 0xfe}})

	b.open("Queues")
	b.open("work")
	b.click("Browse")
	b.click("Next")
	b.see(".message", "21", "binary")
	b.clickFirst(".message summary")
	b.see(".message", "//4=", "Base64")

	b.click("Purge")
	b.see("p", "21 messages")
	b.press("\r") // Enter lands on Cancel.
	b.until(`!document.querySelector("dialog") && document.activeElement.textContent === "Purge"`)
	b.click("Purge")
	harness.Equal(t, "the dialog goes without waiting for a frame",
		await[bool](b, `shown("dialog button")[0].click(); return !document.querySelector("dialog")`), true)
	harness.Equal(t, "messages after cancelling", client.Inspect("work").Messages, 21)
	b.click("Purge")
	b.submit("Purge queue")
	harness.Equal(t, "messages after purging", client.Inspect("work").Messages, 0)

	b.click("Delete")
	b.submit("Delete queue")
	b.see(".empty", "No queues yet")
	b.until(`(history.back(), true)`)
	b.see(".empty", "Not found")
}
