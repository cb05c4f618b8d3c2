// Who is logged in, and which virtual hosts they can see.

import { get } from "./api.js";

export const session = { name: "", tags: [], vhosts: [] };

export async function loadSession() {
  const [user, vhosts] = await Promise.all([get("whoami"), get("vhosts", { columns: "name" })]);
  Object.assign(session, { name: user.name, tags: user.tags, vhosts: vhosts.map((vhost) => vhost.name) });
}

/** Decides only what is offered: the API checks every call itself. */
export const hasTag = (tag) => session.tags.includes(tag) || session.tags.includes("administrator");
