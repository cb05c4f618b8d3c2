// Live line charts of the samples that the page has polled.

import { h, patch, slot } from "./dom.js";
import { compact, count, rate, rateOf } from "./format.js";
import { card } from "./parts.js";

// The time axis widens in these steps as samples gather; older samples are dropped.
const SPANS_S = [30, 60, 120, 300, 600];
// A longer wait between samples is drawn as a gap, because nothing is known about it.
const MAX_GAP_S = 20;
const SIZE = 1000;

/** series is a list of { label, read(object) }. */
function chart(title, series, format) {
  const body = slot();
  let samples = [];

  function add(object) {
    const now = performance.now() / 1000;
    const values = series.map(({ read }) => read(object));
    samples = [...samples.filter(({ time }) => now - time < SPANS_S.at(-1)), { time: now, values }];
    const span = SPANS_S.find((seconds) => now - samples[0].time <= seconds);
    const top = axisTop(Math.max(...samples.flatMap((sample) => sample.values.map((value) => value ?? 0))));
    const point = ({ time, values }, i) => [SIZE * (1 - (now - time) / span), SIZE * (1 - values[i] / top)].map(Math.round);
    const lines = series.map((_, i) => runs(samples, i).map((run) => line(run.map((sample) => point(sample, i)), i)));
    const legend = series.map(({ label }, i) => h(`li.series-${i}`, {}, label, h("strong", {}, format(values[i]))));
    patch(body, h("ul.legend", {}, legend), plot(title, top, span, lines));
  }

  return { element: card(title, body), add };
}

/** The least round number that holds peak and has a whole half. */
function axisTop(peak) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  return [2, 4, 6, 8, 10].map((step) => step * unit).find((top) => top >= peak);
}

/** Splits one series into its unbroken stretches. */
function runs(samples, i) {
  const found = [];
  for (const sample of samples.filter(({ values }) => values[i] != null)) {
    const last = found.at(-1);
    if (last && sample.time - last.at(-1).time <= MAX_GAP_S) last.push(sample);
    else found.push([sample]);
  }
  return found;
}

function line(points, i) {
  const d = `M${points[0]}L${points.join(" ")}`;
  return [i === 0 && h("path.area.series-0", { d: `${d}V${SIZE}H${points[0][0]}Z` }), h(`path.line.series-${i}`, { d })];
}

function plot(title, top, span, lines) {
  const labels = (texts) => texts.map((text) => h("span", {}, text));
  const ago = (seconds) => (seconds % 60 ? `${seconds} s ago` : `${seconds / 60} min ago`);
  return h(
    "div.plot",
    { role: "img", "aria-label": `${title} since ${ago(span)}` },
    h("div.y-axis", {}, labels([top, top / 2, 0].map(compact))),
    h(
      "svg",
      { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" },
      h("path.grid", { d: [0, SIZE / 2, SIZE].map((y) => `M0 ${y}H${SIZE}`).join("") }),
      lines,
    ),
    h("div.x-axis", {}, labels([ago(span), ago(span / 2), "now"])),
  );
}

/** Rates and depth side by side, for the whole cluster or for one queue. */
export function trafficCharts() {
  const counters = { Published: "publish", Delivered: "deliver_get", Acknowledged: "ack" };
  const rates = chart(
    "Message rates",
    Object.entries(counters).map(([label, counter]) => ({ label, read: (object) => rateOf(object, counter) })),
    rate,
  );
  const depth = chart(
    "Queued messages",
    [
      { label: "Ready", read: (totals) => totals.messages_ready },
      { label: "Unacknowledged", read: (totals) => totals.messages_unacknowledged },
    ],
    count,
  );
  return {
    element: h("div.columns", {}, rates.element, depth.element),
    add(object, totals) {
      rates.add(object);
      depth.add(totals);
    },
  };
}
