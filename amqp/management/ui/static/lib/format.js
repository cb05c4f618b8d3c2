// Turns values into text.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

export const UNKNOWN = "–";

export const count = (n) => (n == null ? UNKNOWN : whole.format(n));
export const compact = (n) => short.format(n);
export const rate = (n) => (n == null ? UNKNOWN : `${(n < 100 ? tenths : whole).format(n)}/s`);
export const plural = (n, noun) => `${n == null ? "an unknown number of" : count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const quoted = (name) => `“${name}”`;
export const byName = new Intl.Collator("en", { numeric: true }).compare;
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
export const dateTime = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function bytes(n) {
  if (n == null) return UNKNOWN;
  const power = Math.min(Math.floor(Math.log2(n || 1) / 10), BYTE_UNITS.length - 1);
  return `${tenths.format(n / 1024 ** power)} ${BYTE_UNITS[power]}`;
}

/** The value of a header or an argument. */
export const fieldValue = (value) => (typeof value === "string" && value ? value : JSON.stringify(value));

/** Undefined for a queue that is down. */
export const rateOf = (object, counter) => object.message_stats?.[`${counter}_details`].rate;
