"use strict";
// Elements, numbers and colours. Users' text only ever becomes a text node.

const byId = (id) => document.getElementById(id);

function element(tag, classes, ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes;
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const span = (classes, ...children) => element("span", classes, ...children);
const note = (...children) => element("p", "note", ...children);
// Isolated, so that right-to-left marks in a name cannot reorder what is around it.
const userText = (text) => element("bdi", text.length > 20 ? "long" : "", text);

// Leaves alone what has not changed, so that a reader can select text on a live page.
function fill(target, ...children) {
  const fresh = target.cloneNode();
  fresh.append(...present(children));
  if (!fresh.isEqualNode(target)) target.replaceChildren(...fresh.childNodes);
}

// A column is a heading, or [heading, class]. Rows after the first `shown` wait behind a button.
function table(columns, rows, shown = 50) {
  const [headings, classes] = [0, 1].map((part) => columns.map((column) => [column].flat()[part]));
  const cell = (content, i) => {
    const node = element("td", classes[i], content);
    node.dataset.label = headings[i]; // for a narrow window, which has no row of headings
    return node;
  };
  const more = rows.length > shown && element("button", "more",
    span("folded", `Show all ${count(rows.length)}`), span("unfolded", "Show fewer"));
  return [
    element("table", "",
      element("thead", "", element("tr", "", headings.map((heading, i) => element("th", classes[i], heading)))),
      element("tbody", "", rows.map((row, i) => element("tr", i < shown ? "" : "unfolded", row.map(cell))))),
    more,
  ];
}

function setOptions(select, values, preferred) {
  const picked = select.dataset.picked;
  const same = values.length === select.length && values.every((v, i) => v === select[i].value);
  if (!same) select.replaceChildren(...values.map((value) => new Option(value, value)));
  select.value = values.includes(picked) ? picked : preferred ?? values[0];
}

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const exact = new Intl.NumberFormat("en", { maximumSignificantDigits: 9 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const count = (number) => whole.format(number);
const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
const percent = (share) => `${(100 * share).toFixed(share && Math.abs(share) < 0.0995 ? 1 : 0)}%`;
const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString("en-GB");
const day = (seconds) => new Date(1000 * seconds).toLocaleDateString("en-GB", { day: "numeric", month: "short" });
const moment = (seconds) =>
  new Date(1000 * seconds).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

// Numbers from `longest` up are written as 1.2M and so on.
function short(value, longest = 1e6) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-3)) return Number(value.toPrecision(3)).toExponential();
  return size >= longest ? compact.format(value) : size >= 100 ? count(value) : precise.format(value);
}

// Seconds get a unit that suits them. Other units are long, and stand once in a heading.
function amount(value, unit, longest) {
  if (unit !== "s" || !Number.isFinite(value)) return short(value, longest);
  const size = Math.abs(value) || 1;
  const [scale, name] =
    size < 1e-6 ? [1e9, "ns"] : size < 1e-3 ? [1e6, "µs"] : size < 1 ? [1e3, "ms"] : [1, "s"];
  return `${short(value * scale, longest)}\u00a0${name}`;
}

const inUnit = (text, unit) => (unit && unit !== "s" ? `${text}, in ${unit}` : text);

function duration(seconds) {
  const [size, name] = seconds < 120 ? [1, "s"] : seconds < 7200 ? [60, "min"] : [3600, "h"];
  return `${short(Math.round((10 * seconds) / size) / 10)} ${name}`;
}

// Ten hues in three shades. Each shade has its own shape too, since shades are hard to tell apart.
const HUES = 10;
const SHAPES = ["circle", "square", "diamond"];
const COLOURS = HUES * SHAPES.length;
const colourNumbers = new Map();

// With more algorithms than hues, the `foremost` get theirs first, and then the most chosen.
function assignColours(algorithms, foremost = []) {
  const all = Object.keys(algorithms);
  const ranked = all.length <= HUES ? all : [
    ...foremost.filter((name) => Object.hasOwn(algorithms, name)),
    ...all.sort((a, b) => algorithms[b].episodes - algorithms[a].episodes),
  ];
  const names = new Set([...new Set(ranked)].slice(0, COLOURS));
  for (const name of colourNumbers.keys()) if (!names.has(name)) colourNumbers.delete(name);
  const taken = new Set(colourNumbers.values());
  const free = [...Array(COLOURS).keys()].filter((number) => !taken.has(number));
  for (const name of names) if (!colourNumbers.has(name)) colourNumbers.set(name, free.shift());
}

const colourOf = (name) => (colourNumbers.has(name) ? `--a${colourNumbers.get(name)}` : "--other");

const shapeOf = (name) => SHAPES[Math.floor((colourNumbers.get(name) ?? 0) / HUES)];

function coloured(node, colour) {
  node.style.setProperty("--colour", `var(${colour})`);
  return node;
}

const algorithm = (name) => coloured(span(`algorithm ${shapeOf(name)}`, userText(name)), colourOf(name));

// A segment of a track, between two fractions of its width.
function barSegment(classes, from, to) {
  const node = element("i", classes);
  node.style.left = `${100 * from}%`;
  if (to !== undefined) node.style.width = `${100 * (to - from)}%`;
  return node;
}
