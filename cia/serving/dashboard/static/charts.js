// The two kinds of chart. Plotly reads its labels as markup, so it is given numbers only.

const theme = getComputedStyle(document.documentElement);
const themeColour = (variable) => theme.getPropertyValue(variable).trim();
const LONGEST_TICK = 1e4;
const PLOT_OPTIONS = { displayModeBar: false, showTips: false, doubleClick: "autosize" };

const plotlyLoaded = (async () => {
  const packed = Uint8Array.from(atob(byId("plotly").textContent), (byte) => byte.charCodeAt(0));
  const source = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  document.head.append(element("script", "", await new Response(source).text()));
})();

async function plot(container, traces, layout) {
  await plotlyLoaded;
  if (!container.isConnected) return;
  await Plotly.react(container, traces, {
    width: container.clientWidth,
    height: container.clientHeight,
    showlegend: false,
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: themeColour("--faint") },
    ...layout,
  }, PLOT_OPTIONS);
}

// Values that span decades get a logarithmic scale. Unlike Plotly's, it has a place for zero.
function scaleFor(values) {
  const known = values.filter(Number.isFinite);
  const [low, high] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
  const least = Math.min(...known.filter((value) => value > 0));
  const logarithmic = low >= 0 && high > 50 * (low || 20 * least);
  if (!logarithmic) {
    const margin = (high - low || Math.abs(high) || 1) * 0.06;
    return { place: (value) => value, value: (place) => place, range: [low - margin, high + margin] };
  }
  const zero = low ? -Infinity : Math.floor(Math.log10(least)) - 1;
  const place = (value) => (Number.isFinite(value) ? Math.max(zero, Math.log10(value)) : null);
  const margin = (place(high) - place(low)) * 0.05;
  return {
    place,
    value: (at) => (at <= zero ? 0 : 10 ** at),
    range: [place(low) - margin, place(high) + margin],
    logarithmic,
  };
}

function axisFor(scale, unit, mostTicks) {
  const [low, high] = scale.range;
  const rough = Math.max((high - low) / mostTicks, scale.logarithmic ? 1 : 0);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * (scale.logarithmic ? [1, 2, 3, 5, 10] : [1, 2, 2.5, 5, 10]).find((factor) => factor * decade >= rough);
  const tickvals = [...Array(mostTicks + 1).keys()]
    .map((i) => (Math.ceil(low / step) + i) * step)
    .filter((at) => at <= high);
  const ticktext = tickvals.map((at) => amount(scale.value(at), unit, LONGEST_TICK));
  return { range: scale.range, tickvals, ticktext, fixedrange: true, zeroline: false, gridcolor: themeColour("--rule") };
}

const lineTrace = (x, y, yaxis, color, width) =>
  ({ x, y, yaxis, mode: "lines", line: { color, width }, hoverinfo: "skip" });

// The share of a timeline's height that its ticks and band take, and the band's share of that.
const [STRIP, BAND] = [0.22, 0.5];

function drawTimeline(container, { points, switches, spans }, measure, unit) {
  const episodes = points.map((point) => point.episode);
  const values = smoothed(points.map((point) => point[measure]));
  const yielons = smoothed(points.map((point) => point.yielons));
  const scale = scaleFor([...values, ...(measure === "cost" ? baseline(values) : [0, 100])]);
  const main = lineTrace(episodes, values.map(scale.place), "y", themeColour("--ink"), 1.5);
  const traces = [
    { ...main, mode: points.length < 3 ? "lines+markers" : "lines" },
    lineTrace(episodes, yielons, "y2", themeColour("--yielons"), 1.25),
    ...strip(switches, spans),
  ];
  const above = [STRIP + 0.03, 1];
  return plot(container, traces, {
    margin: { l: 64, r: 36, t: 4, b: 20 },
    uirevision: "kept", // so that a live update leaves the zoom alone
    hovermode: false,
    xaxis: {
      anchor: "y3", showgrid: false, zeroline: false, separatethousands: true, nticks: Math.min(10, Math.floor(container.clientWidth / 70)), tickangle: 0,
      ...(episodes.at(-1) < 10 && { dtick: 1 }),
    },
    yaxis: { ...axisFor(scale, measure === "cost" ? unit : "", 5), domain: above, overlaying: "y2" },
    yaxis2: {
      ...axisFor(scaleFor([0, 100, ...yielons]), "", 3),
      domain: above, side: "right", showgrid: false, tickfont: { color: themeColour("--yielons") },
    },
    yaxis3: { domain: [0, STRIP], range: [0, 1], fixedrange: true, visible: false },
  });
}

// A narrow range of costs is drawn from zero, so that noise looks like noise.
const baseline = (values) => (Math.max(...values) <= 50 * Math.min(...values) ? [0] : []);

// A line that is too jagged to read is replaced by its moving average.
function smoothed(values) {
  const { place, range: [low, high] } = scaleFor([...values, ...baseline(values)]);
  const places = values.map(place);
  const variation = places.slice(1).reduce((sum, at, i) => sum + Math.abs(at - places[i]), 0);
  if (variation < 25 * (high - low)) return values;
  const radius = Math.ceil(values.length / 40);
  return values.map((_, i) => {
    const around = values.slice(Math.max(0, i - radius), i + radius + 1).filter(Number.isFinite);
    return around.length ? around.reduce((sum, value) => sum + value) / around.length : null;
  });
}

// The algorithm in use as a coloured band, with a tick above it for each switch.
function strip(switches, spans) {
  const segments = new Map();
  for (const { from, to, algorithm: name } of spans) {
    if (!segments.has(colourOf(name))) segments.set(colourOf(name), []);
    const x = segments.get(colourOf(name));
    if (x.at(-2) === from) x[x.length - 2] = to;
    else x.push(from, to, null);
  }
  const ticks = (isRoutine, top, colour) => {
    const x = switches.filter((s) => s.isRoutine === isRoutine).flatMap((s) => [s.episode - 1, s.episode - 1, null]);
    return lineTrace(x, x.map((_, i) => (i % 3 ? top : BAND)), "y3", themeColour(colour), 1);
  };
  return [
    ticks(true, 0.68, "--other"),
    ticks(false, 1, "--ink"),
    ...[...segments].map(([colour, x]) => lineTrace(x, x.map(() => BAND / 2), "y3", themeColour(colour), 11)),
  ];
}

// Where a pointer is on a timeline: at which episode, and over the lines, the ticks or the band.
function locate(container, { clientX, clientY }) {
  const areas = [...container.querySelectorAll(".nsewdrag")].map((area) => area.getBoundingClientRect());
  if (!areas.length) return null;
  const { left, width, bottom, height } = areas.reduce((a, b) => (a.bottom > b.bottom ? a : b));
  if (clientX < left || clientX > left + width) return null;
  const [low, high] = container.layout.xaxis.range;
  const [episodesPerPixel, up] = [(high - low) / width, (bottom - clientY) / height];
  const part = up > 1.1 ? "lines" : up > BAND ? "ticks" : "band";
  return { at: low + (clientX - left) * episodesPerPixel, episodesPerPixel, part };
}

// `across` and `upward` are {values, unit}; `winners` names each point's algorithm.
function drawMap(container, across, upward, winners) {
  const [x, y] = [scaleFor(across.values), scaleFor(upward.values)];
  const dots = {
    x: across.values.map(x.place),
    y: upward.values.map(y.place),
    mode: "markers",
    hoverinfo: "skip",
    marker: {
      size: winners.length > 300 ? 5 : 7, opacity: 0.75,
      color: winners.map((name) => themeColour(colourOf(name))), symbol: winners.map(shapeOf),
    },
  };
  return plot(container, [dots], {
    margin: { l: 52, r: 12, t: 4, b: 22 },
    hovermode: false,
    xaxis: axisFor(x, across.unit, container.clientWidth < 400 ? 5 : 7),
    yaxis: axisFor(y, upward.unit, 7),
  });
}
