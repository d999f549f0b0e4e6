// Writes numbers, sizes and times for people.

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const AGE_UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

export const MIB = 1 << 20;

export const number = (value) =>
  Number(value).toLocaleString(
    "en",
    value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 },
  );

export const plural = (count, noun, nouns = `${noun}s`) =>
  `${number(count)} ${count === 1 ? noun : nouns}`;

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_UNITS.length - 1);

  return `${number(bytes / 1024 ** power)} ${SIZE_UNITS[power]}`;
}

export function duration(ms) {
  if (ms < 1000) return `${number(Math.round(ms * 10) / 10)} ms`;
  if (ms < 120000) return `${number(ms / 1000)} s`;
  return ms < 7200000 ? `${number(ms / 60000)} min` : `${number(ms / 3600000)} h`;
}

// Returns how far the time is from now, in either direction.
export function distance(time) {
  const seconds = Math.abs(Date.now() - new Date(time)) / 1000;
  const [unit, length] = AGE_UNITS.find(([, each]) => seconds >= each) ?? AGE_UNITS.at(-1);

  return `${Math.floor(seconds / length)} ${unit}`;
}

// Returns the time in the browser's zone, like 2026-01-31 09:30:00.
export function localTime(time) {
  const date = new Date(time);

  if (Number.isNaN(date.getTime())) return "";
  date.setTime(date - date.getTimezoneOffset() * 60000);
  return date.toISOString().slice(0, 19).replace("T", " ");
}

export const words = (name) => name.replaceAll("_", " ");
