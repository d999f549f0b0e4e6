// Applies a terminal's codes for colours and emphasis (SGR, in ECMA-48). A style is an object of
// CSS properties, and is never changed once it is made.

export const PLAIN = {};

// These are light enough to read on the output's dark background.
const COLOURS = [
  "#8b93a3",
  "#ff7b72",
  "#6fdd8b",
  "#e8c35a",
  "#79b8ff",
  "#d9a5ff",
  "#5fd7e0",
  "#d5dae3",
  "#9aa3b5",
  "#ffa198",
  "#9af0b0",
  "#f5dc8a",
  "#a5d0ff",
  "#e8c6ff",
  "#96ecf2",
  "#ffffff",
];
// These are dark enough for the default text to be read on them.
const BACKGROUNDS = [
  "#000000",
  "#8e1f1a",
  "#17602c",
  "#6b5200",
  "#1a4d9e",
  "#65309a",
  "#0c5c66",
  "#565d6b",
];

const CHANGES = {
  1: { fontWeight: "bold" },
  2: { opacity: "0.75" },
  3: { fontStyle: "italic" },
  4: { textDecoration: "underline" },
  7: { isInverse: true },
  9: { textDecoration: "line-through" },
  22: { fontWeight: "", opacity: "" },
  23: { fontStyle: "" },
  24: { textDecoration: "" },
  27: { isInverse: false },
  29: { textDecoration: "" },
  39: { color: "" },
  49: { backgroundColor: "" },
};

const rgb = (levels) => `rgb(${levels.join(" ")})`;

// After the 16 named colours come a cube of 6 levels each way, and then 24 greys.
function indexedColour(index) {
  const level = (step) => (step === 0 ? 0 : 55 + 40 * step);

  if (index < 16) return COLOURS[index];
  if (index >= 232) return rgb(Array(3).fill(8 + 10 * (index - 232)));
  return rgb([36, 6, 1].map((place) => level(Math.floor((index - 16) / place) % 6)));
}

// Takes the colour's parameters from the front of the list.
function takeColour(codes) {
  return codes.shift() === 5 ? indexedColour(codes.shift()) : rgb(codes.splice(0, 3));
}

function changeFor(code, rest) {
  const [group, index] = [Math.floor(code / 10), code % 10];

  if (code === 38) return { color: takeColour(rest) };
  if (code === 48) return { backgroundColor: takeColour(rest) };
  if (index < 8 && (group === 3 || group === 9))
    return { color: COLOURS[group === 9 ? index + 8 : index] };
  if (index < 8 && (group === 4 || group === 10)) return { backgroundColor: BACKGROUNDS[index] };
  return CHANGES[code];
}

export function applyCodes(earlier, parameters) {
  const codes = [...parameters];
  let style = earlier;

  while (codes.length > 0) {
    const code = codes.shift();

    style = code === 0 ? PLAIN : { ...style, ...changeFor(code, codes) };
  }
  return style;
}

export function styledText(text, style) {
  if (style === PLAIN) return text;

  const { isInverse, ...properties } = style;
  const span = document.createElement("span");
  Object.assign(
    span.style,
    properties,
    isInverse && {
      color: style.backgroundColor || "var(--screen)",
      backgroundColor: style.color || "var(--screen-ink)",
    },
  );
  span.append(text);
  return span;
}
