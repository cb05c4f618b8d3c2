import { get, path, post } from "../lib/api.js";
import { h, patch, slot } from "../lib/dom.js";
import { form } from "../lib/form.js";
import { plural } from "../lib/format.js";
import { button, card, facts, heading, link, pairs, queueLink, status } from "../lib/parts.js";
import { go } from "../lib/route.js";
import { bindingsCard } from "./bindings.js";
import { deleteExchange, exchangeFeatures, isBuiltIn } from "./exchanges.js";
import { policyFacts } from "./policies.js";
import { headersField, publishDialog, routingKeyField } from "./publish.js";

export function exchangePage(vhost, name) {
  const url = () => path`exchanges/${vhost}/${name}`;
  const details = slot();
  const outgoing = bindingsCard("Routes to", "Bind a queue to it, or its messages go nowhere.", { vhost, source: name });
  const incoming = bindingsCard("Receives from", "No other exchange routes here.", { vhost, destination: name, type: "exchange" });
  const bindable = name !== "amq.default";

  async function refresh() {
    const exchange = await get(url());
    patch(
      details,
      facts([
        ["Type", bindable ? exchange.type : "direct: the routing key names the queue"],
        ["Features", exchangeFeatures(exchange)],
        ["Arguments", pairs(exchange.arguments)],
        ...policyFacts(exchange),
      ]),
    );
    if (bindable) await Promise.all([outgoing.load(`${url()}/bindings/source`), incoming.load(`${url()}/bindings/destination`)]);
  }

  const buttons = [
    button("Publish", () => publishDialog({ vhost, exchange: name })),
    !isBuiltIn(name) && button("Delete", () => deleteExchange({ vhost, name }, () => go("exchanges")), "plain.danger"),
  ];
  const view = [
    heading(name, [link("Exchange", "exchanges"), ` in virtual host ${vhost}`], buttons),
    h("div.columns", {}, routeTester(vhost, url), card("Details", details)),
    bindable && [outgoing.element, incoming.element],
  ];
  return { title: name, refresh, view };
}

function routeTester(vhost, url) {
  const result = h("div", { role: "status" });
  const buttons = [h("button.primary", { type: "submit" }, "Test route"), h("small", {}, "Nothing is published.")];
  const tester = form([routingKeyField(), headersField()], buttons, async ({ key, headers }) => {
    result.replaceChildren();
    const { queues, delayed } = await post(`${url()}/route`, { routing_key: key, headers });
    const verdict = queues.length
      ? status(`Reaches ${plural(queues.length, "queue")}${delayed ? " after its delay" : ""}`, "good")
      : status("Reaches no queue", "warn");
    const names = queues.length > 0 && h("ul", {}, queues.map((queue) => h("li", {}, queueLink(vhost, queue))));
    result.replaceChildren(h("div.result", {}, verdict, names));
  });
  return card("Route tester", [tester, result]);
}
