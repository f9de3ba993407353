// A live line chart. Its legend gives the latest values, or those under the pointer.

/** @import { Format } from "../lib/format.js" */
/** @import { History } from "../lib/history.js" */
import { h, svg, update } from "../lib/dom.js";
import { compact, milliseconds } from "../lib/format.js";
import { card } from "./layout.js";

// The plot's own units. CSS stretches it to fit, so its labels are HTML.
const width = 600;
const height = 100;
const spansMs = [60_000, 120_000, 300_000];
const longestSpanMs = 600_000;

/**
 * @template T
 * @typedef {object} Series
 * @property {string} label
 * @property {(now: T, before: T | undefined) => number | undefined} value Undefined leaves a gap.
 */

/** @typedef {{x: number, time: number, values: (number | undefined)[]}} Point */

/**
 * @template T
 * @param {History<T>} history
 * @param {{title: string, series: Series<T>[], format: Format, axis?: Format}} spec
 */
export function chart(history, { title, series, format, axis = compact }) {
  const legend = h("ul", { class: "legend" });
  const yAxis = h("div", { class: "y-axis", "aria-hidden": "true" });
  const xAxis = h("div", { class: "x-axis", "aria-hidden": "true" });
  const plot = svg("svg", {
    viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": `${title} over time`,
  });
  /** @type {number | undefined} */
  let pointerX;

  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    pointerX = ((event.clientX - box.left) / box.width) * width;
    draw();
  });
  plot.addEventListener("pointerleave", () => {
    pointerX = undefined;
    draw();
  });

  function draw() {
    const { samples } = history;
    const end = samples.at(-1)?.time ?? 0;
    const covered = end - (samples[0]?.time ?? 0);
    const span = spansMs.find((ms) => covered <= ms) ?? longestSpanMs;
    const points = samples.map(({ time, value }, i) => ({
      time,
      x: width * (1 - (end - time) / span),
      values: series.map((line) => line.value(value, samples[i - 1]?.value)),
    }));
    const top = roundUp(Math.max(0, ...points.flatMap((point) => point.values.map((value) => value ?? 0))));
    const pointed = pointerX === undefined ? undefined : nearest(points, pointerX);
    const read = pointed ?? points.at(-1);

    update(plot,
      svg("path", { class: "grid", d: [0, height / 2, height].map((y) => `M0 ${y}H${width}`).join("") }),
      series.map((_, i) => trace(points, i, top)).reverse(),
      pointed && svg("path", { class: "cursor", d: `M${pointed.x} 0V${height}` }));
    update(yAxis, [top, top / 2, 0].map((value) => h("span", {}, axis(value))));
    update(xAxis, [span, span / 2].map((ms) => h("span", {}, `${milliseconds(ms)} ago`)), h("span", {}, "now"));
    update(legend,
      pointed && h("li", {}, new Date(pointed.time).toLocaleTimeString()),
      series.map(({ label }, i) => h("li", { class: `series-${i}` }, label, h("strong", {}, format(read?.values[i])))));
  }

  return { element: card(title, h("div", { class: "chart" }, yAxis, plot, xAxis), legend), draw };
}

/**
 * Draws one series: a line and a tinted area for each unbroken run of values.
 * @param {Point[]} points
 * @param {number} index
 * @param {number} top The value at the top of the plot.
 */
function trace(points, index, top) {
  let line = "";
  let area = "";
  points.forEach(({ x, values }, i) => {
    const value = values[index];
    if (value === undefined) return;
    const at = `${x.toFixed(1)} ${(height * (1 - value / top)).toFixed(1)}`;
    const starts = points[i - 1]?.values[index] === undefined;
    line += starts ? `M${at}h0` : `L${at}`;
    area += starts ? `M${x.toFixed(1)} ${height}L${at}` : `L${at}`;
    if (points[i + 1]?.values[index] === undefined) area += `V${height}Z`;
  });
  return svg("g", { class: `series-${index}` }, svg("path", { class: "area", d: area }), svg("path", { class: "line", d: line }));
}

/**
 * Returns a round number at or above `value`, whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  if (value <= 0) return 2;
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * ([1, 2, 3, 4, 6, 8].find((step) => step * magnitude >= value) ?? 10);
}

/**
 * @param {Point[]} points
 * @param {number} x
 */
function nearest(points, x) {
  return points.toSorted((a, b) => Math.abs(a.x - x) - Math.abs(b.x - x))[0];
}
