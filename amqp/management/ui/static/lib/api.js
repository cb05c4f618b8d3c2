// Calls the management API with this tab's login.

const LOGIN_KEY = "warren.login";
const READ_TIMEOUT_MS = 15_000;

class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** path`queues/${vhost}/${name}` escapes each name. */
export function path(literals, ...names) {
  // A browser resolves these two however they are escaped, and so would address another object.
  const dots = names.find((name) => name === "." || name === "..");
  if (dots) throw new Error(`A browser cannot address the name “${dots}”. Use the command line for it.`);
  return String.raw(literals, ...names.map(encodeURIComponent));
}

/** Like JSON.parse, but a 64-bit integer keeps its digits when it is shown or sent again. */
export const parseJSON = (text) =>
  JSON.parse(text, (_, value, context) =>
    Math.abs(value) > Number.MAX_SAFE_INTEGER && typeof value === "number" && context
      ? JSON.rawJSON(context.source)
      : value,
  );

async function send(method, url, body, login) {
  let response, text;
  try {
    response = await fetch(`api/${url}`, {
      method,
      body: body && JSON.stringify(body),
      // X-Requested-With keeps the browser's own password prompt away.
      headers: { Authorization: login, "Content-Type": "application/json", "X-Requested-With": "console" },
      cache: "no-store",
      signal: method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : null,
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, `The node at ${location.host} does not answer.`);
  }
  const answer = text && response.headers.get("Content-Type")?.includes("json") ? parseJSON(text) : null;
  if (response.ok) return answer;
  throw new ApiError(response.status, answer?.reason ?? `The node answered with status ${response.status}.`);
}

async function call(method, url, body) {
  try {
    return await send(method, url, body, sessionStorage.getItem(LOGIN_KEY));
  } catch (error) {
    // 401 also means a missing permission; only whoami tells whether the login still holds.
    if (error.status === 401 && url === "whoami") logOut();
    else if (error.status === 401) await call("GET", "whoami");
    throw error;
  }
}

export const get = (url, query) => call("GET", query ? `${url}?${new URLSearchParams(query)}` : url);
export const put = (url, body) => call("PUT", url, body);
export const post = (url, body) => call("POST", url, body);
export const remove = (url) => call("DELETE", url);

/** Like put, but refuses to overwrite what already has the name. */
export async function create(url, body, refusal = "That name is already taken.") {
  try {
    await get(url);
  } catch (error) {
    if (error.status === 404) return put(url, body);
    throw error;
  }
  throw new Error(refusal);
}

export async function logIn(name, password) {
  const login = `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${name}:${password}`)))}`;
  await send("GET", "whoami", undefined, login);
  sessionStorage.setItem(LOGIN_KEY, login);
}

export const isLoggedIn = () => sessionStorage.getItem(LOGIN_KEY) !== null;

/** Reloads, so that nothing the user saw stays in the page. */
export function logOut() {
  sessionStorage.removeItem(LOGIN_KEY);
  location.reload();
}
