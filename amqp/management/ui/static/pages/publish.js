import { path, post } from "../lib/api.js";
import { formDialog } from "../lib/dialog.js";
import { areaField, textField } from "../lib/form.js";
import { quoted } from "../lib/format.js";
import { pairsField } from "../lib/pairs-field.js";

const PROPERTIES = {
  content_type: "text",
  content_encoding: "text",
  correlation_id: "text",
  message_id: "text",
  reply_to: "text",
  expiration: "text",
  type: "text",
  app_id: "text",
  priority: "number",
  timestamp: "number",
};

export const routingKeyField = () => textField("key", "Routing key");
export const headersField = () => pairsField("headers", "Headers", { known: { "x-delay": "number" } });

/** With a queue, its name is the routing key. */
export function publishDialog({ vhost, exchange, queue }, afterwards) {
  formDialog({
    title: `Publish to ${quoted(queue ?? exchange)}`,
    verb: "Publish message",
    fields: [
      ...(queue ? [] : [routingKeyField()]),
      areaField("payload", "Body"),
      headersField(),
      pairsField("properties", "Properties", { known: PROPERTIES }),
    ],
    async action({ key, payload, headers, properties }) {
      const { routed } = await post(path`exchanges/${vhost}/${exchange}/publish`, {
        routing_key: queue ?? key,
        payload,
        payload_encoding: "string",
        properties: { delivery_mode: 2, ...properties, headers },
      });
      if (!routed) throw new Error("No queue took the message. Check the routing key and the bindings.");
      afterwards?.();
      return "Published the message.";
    },
  });
}
