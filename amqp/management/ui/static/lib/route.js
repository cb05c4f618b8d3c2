// The address bar holds the page and its filters: #/queues/%2F/orders, #/queues?name=ord&page=2.

export const href = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

export function go(...parts) {
  location.hash = href(...parts);
}

/** An address that is not validly escaped leads to the first page. */
export function routeParts() {
  try {
    return location.hash.slice(2).split("?")[0].split("/").filter(Boolean).map(decodeURIComponent);
  } catch {
    return [];
  }
}

export const routeQuery = () => Object.fromEntries(new URLSearchParams(location.hash.split("?")[1]));

/** Changes filters without adding to the history. An empty value removes its filter. */
export function setRouteQuery(changes) {
  const query = new URLSearchParams(Object.entries({ ...routeQuery(), ...changes }).filter(([, value]) => value));
  history.replaceState(null, "", location.hash.split("?")[0] + (query.size ? `?${query}` : ""));
}
