import { create, path, remove } from "../lib/api.js";
import { confirmDelete, formDialog } from "../lib/dialog.js";
import { checksField, nameField, textField } from "../lib/form.js";
import { quoted } from "../lib/format.js";
import { listPage } from "../lib/list.js";
import { addButton, badges, link, rowButton } from "../lib/parts.js";
import { go } from "../lib/route.js";
import { session } from "../lib/session.js";

const TAGS = {
  management: "uses the console, in their own virtual hosts",
  policymaker: "also sets policies",
  monitoring: "also sees every node, queue and connection",
  administrator: "does everything",
};

/** Tags that Warren does not know are offered too, so that an edit keeps them. */
export const tagsField = (held = []) =>
  checksField("tags", "Tags", { ...Object.fromEntries(held.map((tag) => [tag, ""])), ...TAGS }, held);

export const passwordField = (attributes) =>
  textField("password", "Password", { type: "password", autocomplete: "new-password", ...attributes });

export const usersPage = () =>
  listPage({
    title: "Users",
    subtitle: "Tags decide what a user may do here; permissions, what they may do in a virtual host.",
    buttons: addButton("Add user", addUser),
    url: "users",
    columns: [
      { title: "Name", sort: "name", cell: ({ name }) => link(name, "users", name) },
      { title: "Tags", cell: (user) => badges(user.tags) },
      { title: "Password", cell: (user) => (user.password_hash ? "set" : "none") },
    ],
    key: (user) => [user.name],
    actions: ({ name }) => rowButton("Delete", name, () => deleteUser(name)),
  });

function addUser() {
  formDialog({
    title: "Add a user",
    verb: "Add user",
    fields: [nameField(), passwordField({ required: true }), tagsField()],
    async action({ name, password, tags }) {
      await create(path`users/${name}`, { password, tags });
      go("users", name);
      return `Added user ${quoted(name)}. Now grant them a virtual host.`;
    },
  });
}

export function deleteUser(name, afterwards) {
  const text =
    name === session.name
      ? "This is you. You will be logged out, and cannot log in again."
      : "Their permissions are removed and their connections closed.";
  confirmDelete("user", name, text, () => remove(path`users/${name}`).then(afterwards));
}
