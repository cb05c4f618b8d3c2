//go:build browser

package console

import (
	"testing"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestAUserIsCreatedAndSeesOnlyWhatTheyMay(t *testing.T) {
	t.Parallel()
	const user, password, vhost = "zoë/ops", "pässword:✓", "team/a"
	node := harness.Start(t, 1).Nodes[0]
	b := visit(t, node.Endpoint)
	b.logIn("guest", "wrong")
	b.see(".notice")
	b.logIn("guest", "guest")

	b.open("Virtual hosts")
	b.add("Add virtual host", vhost)
	b.submit("Add virtual host")
	b.open("Users")
	b.add("Add user", user)
	b.fill("[name=password]", password)
	b.submit("Add user")
	b.see(".empty", "No permissions")
	b.click("Grant access")
	b.choose("[name=vhost]", vhost)
	b.fill("[name=configure]", "^mine")
	b.submit("Save")
	b.see("tr", vhost, "^mine")
	b.click("Edit") // It must keep the password.
	b.clickFirst("[value=management]")
	b.submit("Save")

	b.click("Log out")
	b.logIn(user, password)
	b.open("Queues")
	b.until(`!/Users|Cluster|Policies/.test(shown("nav")[0].innerText)`)
	b.add("Add queue", "theirs")
	b.click("Add queue")
	b.see(".notice", "refused")
	b.fill("[name=name]", "mine")
	b.submit("Add queue")
	b.see("tr", "mine", vhost)
	b.open("Overview")

	b.click("Log out")
	b.logIn("guest", "guest")
	b.open("Users")
	b.open(user)
	b.click("Revoke " + vhost)
	b.submit("Revoke access")
	b.see(".empty", "No permissions")
	b.open("Virtual hosts")
	b.click("Delete " + vhost)
	b.submit("Delete virtual host")
	b.see(".pager", "1–1 of 1")

	b.open("Users")
	b.click("Delete guest")
	b.see("p", "This is you")
	b.click("Delete user")
	b.see("h1", "Log in")
}

func TestPoliciesConnectionsAndTheTheme(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, 1).Nodes[0]
	b, client := enter(t, node.Endpoint), harness.Connect(t, node.URL())
	client.DeclareQueue("work", nil)
	client.Put("work", "1", "2", "3")

	b.open("Policies")
	b.add("Add policy", "short")
	b.fill("[name=pattern]", "^work$")
	b.fillPair("definition", "max-length", "2")
	b.submit("Save")
	client.WaitMessages("work", 2)
	b.click("Edit short")
	b.fill("[name=definition] [aria-label=Value]", "1")
	b.submit("Save")
	client.WaitMessages("work", 1)
	b.click("Delete short")
	b.submit("Delete policy")
	b.see(".empty", "No policies yet")

	client.Subscribe("work", nil)
	closed := client.Conn.NotifyClose(make(chan *amqp.Error, 1))
	b.open("Queues")
	b.open("work")
	b.clickFirst("[aria-label=Consumers] a")
	b.see("[aria-label=Channels] tbody tr")
	b.open("Connections")
	b.clickFirst(".row-actions button")
	b.submit("Close connection")
	harness.Equal(t, "close code", harness.Receive(t, closed).Code, amqp.ConnectionForced)
	b.see(".empty", "No clients are connected")

	const background = `getComputedStyle(document.body).backgroundColor`
	before := await[string](b, "return "+background)
	b.click("Switch between light and dark")
	b.do(chromedp.Reload())
	b.see("h1", "Connections")
	b.until(background+` !== %s`, before)
}
