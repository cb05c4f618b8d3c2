// Line drawings on a 20 by 20 grid.

import { h } from "./dom.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  overview: "M2 11h4l2.5-7 3.5 12 2-5h4",
  cluster: `${circle(10, 4.5, 2.2)}${circle(4.5, 15, 2.2)}${circle(15.5, 15, 2.2)}M9 6.5 5.5 13M11 6.5l3.5 6.5M6.7 15h6.6`,
  queues: "M2.5 6h15v8h-15zM7.5 6v8M12.5 6v8",
  exchanges: "M2 10h5l4-5h6M7 10l4 5h6M15 2.5 17.5 5 15 7.5M15 12.5l2.5 2.5-2.5 2.5",
  bindings: `${circle(4.5, 15, 2.2)}${circle(15.5, 5, 2.2)}M6.7 15c5 0 1.6-10 6.6-10`,
  connections: "M7 2.5v4M13 2.5v4M4.5 6.5h11v2a5.5 5.5 0 0 1-11 0zM10 14v4",
  users: `${circle(10, 6.5, 3.2)}M3.5 17c.5-6 12.5-6 13 0`,
  vhosts: "M10 3l7.5 4L10 11 2.5 7zM2.5 12 10 16.5 17.5 12",
  policies: `M3 6h7M14 6h3M3 14h3M10 14h7${circle(12, 6, 2)}${circle(8, 14, 2)}`,
  theme: "M16.5 12A7 7 0 1 1 8 3.5a6.2 6.2 0 0 0 8.5 8.5z",
  logout: "M8 3.5H4v13h4M8.5 10H17M14 7l3 3-3 3",
  add: "M10 4.5v11M4.5 10h11",
  close: "M5.5 5.5l9 9M14.5 5.5l-9 9",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
