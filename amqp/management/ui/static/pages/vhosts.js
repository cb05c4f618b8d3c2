import { create, path, remove } from "../lib/api.js";
import { confirmDelete, formDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { nameField, selectField, textField } from "../lib/form.js";
import { count, quoted, UNKNOWN } from "../lib/format.js";
import { listPage } from "../lib/list.js";
import { addButton, empty, muted, rowButton } from "../lib/parts.js";
import { href } from "../lib/route.js";
import { loadSession } from "../lib/session.js";

const queuesLink = ({ name }) => h("a.name", { href: `${href("queues")}?${new URLSearchParams({ vhost: name })}` }, name);

export const vhostsPage = () =>
  listPage({
    title: "Virtual hosts",
    subtitle: "Separate sets of queues, exchanges and permissions.",
    buttons: addButton("Add virtual host", addVhost),
    url: "vhosts",
    columns: [
      { title: "Name", sort: "name", cell: queuesLink },
      { title: "Description", cell: (vhost) => vhost.description || muted(UNKNOWN) },
      { title: "Default queue type", cell: (vhost) => vhost.default_queue_type },
      { title: "Ready", numeric: true, cell: (vhost) => count(vhost.messages_ready) },
      { title: "Unacked", numeric: true, cell: (vhost) => count(vhost.messages_unacknowledged) },
    ],
    key: (vhost) => [vhost.name],
    actions: ({ name }) => rowButton("Delete", name, () => deleteVhost(name)),
    whenEmpty: empty("No virtual hosts", "Clients need one to connect to."),
  });

function addVhost() {
  formDialog({
    title: "Add a virtual host",
    text: "You are given full permissions in it.",
    verb: "Add virtual host",
    fields: [
      nameField(),
      textField("description", "Description"),
      selectField("type", "Default queue type", ["classic", "quorum"]),
    ],
    async action({ name, description, type }) {
      await create(path`vhosts/${name}`, { description, default_queue_type: type });
      await loadSession();
      return `Added virtual host ${quoted(name)}.`;
    },
  });
}

function deleteVhost(name) {
  const text = "All its queues, messages, exchanges, policies and permissions are lost for good, and its connections are closed.";
  confirmDelete("virtual host", name, text, () => remove(path`vhosts/${name}`).then(loadSession));
}
