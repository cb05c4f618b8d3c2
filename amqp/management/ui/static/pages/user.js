import { create, get, path, put, remove } from "../lib/api.js";
import { confirmDialog, formDialog } from "../lib/dialog.js";
import { patch, slot } from "../lib/dom.js";
import { textField, vhostField } from "../lib/form.js";
import { quoted } from "../lib/format.js";
import { badges, button, card, code, empty, facts, heading, link, rowButton } from "../lib/parts.js";
import { go } from "../lib/route.js";
import { table, vhostColumn } from "../lib/table.js";
import { deleteUser, passwordField, tagsField } from "./users.js";

const RIGHTS = [
  { right: "configure", title: "Configure", hint: "Declare and delete." },
  { right: "write", title: "Write", hint: "Publish to an exchange; bind a queue." },
  { right: "read", title: "Read", hint: "Consume, browse and purge a queue; bind from an exchange." },
];

const permissionTable = {
  columns: [vhostColumn, ...RIGHTS.map(({ right, title }) => ({ title, cell: (permission) => code(permission[right]) }))],
  key: (permission) => [permission.vhost],
  actions: (permission) => [
    rowButton("Edit", permission.vhost, () => grant(permission), "neutral"),
    rowButton("Revoke", permission.vhost, () => revoke(permission)),
  ],
  whenEmpty: empty("No permissions", "Without access to a virtual host this user cannot connect."),
};

export function userPage(name) {
  const [details, permissions] = [slot(), slot()];
  let user;

  async function refresh() {
    const url = path`users/${name}`;
    const [latest, granted] = await Promise.all([get(url), get(`${url}/permissions`)]);
    user = latest;
    patch(details, facts([["Tags", badges(user.tags)], ["Password", user.password_hash ? "set" : "none"]]));
    patch(permissions, table(permissionTable, granted));
  }

  const buttons = [
    button("Edit", () => editUser(user)),
    button("Delete", () => deleteUser(name, () => go("users")), "plain.danger"),
  ];
  const view = [
    heading(name, link("User", "users"), buttons),
    card("Details", details),
    card("Permissions", permissions, button("Grant access", () => grant({ user: name }))),
  ];
  return { title: name, refresh, view };
}

function editUser({ name, tags, password_hash, hashing_algorithm }) {
  formDialog({
    title: `Edit user ${quoted(name)}`,
    verb: "Save",
    fields: [passwordField({ hint: "Leave it empty to keep the present one." }), tagsField(tags)],
    async action({ password, tags }) {
      // A request with neither a password nor its hash would erase it.
      await put(path`users/${name}`, password ? { tags, password } : { tags, password_hash, hashing_algorithm });
      return `Saved user ${quoted(name)}.`;
    },
  });
}

/** Edits a permission, or adds one if it has no virtual host yet. */
function grant(permission) {
  const { user, vhost: existing } = permission;
  const patterns = RIGHTS.map(({ right, title, hint }) => textField(right, title, { hint, value: permission[right] ?? ".*" }));
  formDialog({
    title: `Permissions of ${quoted(user)}${existing ? ` in ${quoted(existing)}` : ""}`,
    text: "Each is a regular expression for the names it allows. An empty one allows nothing.",
    verb: "Save",
    fields: existing ? patterns : [vhostField(), ...patterns],
    async action({ vhost = existing, ...rights }) {
      const taken = `${quoted(user)} already has permissions there. Edit them instead.`;
      await (existing ? put : create)(path`permissions/${vhost}/${user}`, rights, taken);
      return "Saved the permissions.";
    },
  });
}

function revoke({ user, vhost }) {
  confirmDialog({
    title: `Revoke access to ${quoted(vhost)}?`,
    text: `${quoted(user)} will no longer be able to use this virtual host.`,
    verb: "Revoke access",
    done: "Revoked the permissions.",
    action: () => remove(path`permissions/${vhost}/${user}`),
  });
}
