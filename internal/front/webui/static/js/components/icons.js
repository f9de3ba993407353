import { svg } from "../lib/dom.js";

// Strokes on a 20 by 20 grid.
const outlines = {
  overview: "M2 10.5h3.5L8 4l4 12 2.5-5.5H18",
  node: "M3 3.5h14v5H3zM3 11.5h14v5H3zM6 6h.01M6 14h.01",
  queue: "M2.5 5.5h15v9h-15zM7.5 5.5v9M12.5 5.5v9",
  exchange: "M2 10h5l5-5h5M7 10l5 5h5M15 2.5 17.5 5 15 7.5M15 12.5l2.5 2.5-2.5 2.5",
  binding: "M8 6H6a4 4 0 0 0 0 8h2M12 6h2a4 4 0 0 1 0 8h-2M7 10h6",
  link: "M3 6.5h13M12.5 3 16 6.5 12.5 10M17 13.5H4M7.5 10 4 13.5 7.5 17",
  connection: "M7 2.5v4M13 2.5v4M4.5 6.5h11V9a5.5 5.5 0 0 1-11 0zM10 14.5V18",
  consumer: "M10 3v9M6.5 8.5 10 12l3.5-3.5M3 12v4.5h14V12",
  user: "M10 3a3.25 3.25 0 1 0 0 6.5A3.25 3.25 0 0 0 10 3zM3.5 17c.5-3 3-4.5 6.5-4.5s6 1.5 6.5 4.5",
  vhost: "M10 2.5 17.5 7 10 11.5 2.5 7zM2.5 12l7.5 4.5 7.5-4.5",
  policy: "M3 6h7M14 6h3M3 14h3M10 14h7M12 4a2 2 0 1 0 0 4 2 2 0 0 0 0-4zM8 12a2 2 0 1 0 0 4 2 2 0 0 0 0-4z",
  shield: "M10 2.5 16.5 5v5c0 3.5-2.5 6-6.5 7.5C6 16 3.5 13.5 3.5 10V5z",
  file: "M4.5 2.5h7l4 4v11h-11zM11 2.5V7h4.5M7.5 11h5M7.5 14h5",
  archive: "M2.5 3.5h15v4h-15zM4 7.5v9h12v-9M8 11h4",
  clock: "M10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15zM10 6v4.25l2.75 1.75",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zM13 13l4 4",
  warning: "M10 3l8 14H2zM10 8.5v4M10 14.75v.01",
  close: "M5 5l10 10M15 5 5 15",
};

/** @typedef {keyof typeof outlines} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: outlines[name] }));
}
