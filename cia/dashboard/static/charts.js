// The two kinds of chart, drawn by uPlot.

const theme = getComputedStyle(document.documentElement);
const paint = (variable) => theme.getPropertyValue(variable).trim();
const AXIS_WIDTH = 64;
const BAND = 9;
const TICK = 6;

function axis(label, more) {
  return {
    stroke: paint("--faint"),
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    labelFont: `12px ${getComputedStyle(document.body).fontFamily}`,
    grid: { stroke: paint("--rule"), width: 1 },
    ticks: { show: false },
    values: (_, splits) => splits.map((value) => (value === null ? "" : label(value))),
    ...more,
  };
}

// Values that span decades get a logarithmic scale, with a gridline to each decade at most.
function scaleFor(values) {
  const known = values.filter(Number.isFinite);
  const [low, high] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
  const least = Math.min(...known.filter((value) => value > 0));
  const logarithmic = low >= 0 && high > 50 * (low || 20 * least);
  if (!logarithmic) {
    const margin = (high - low || Math.abs(high) || 1) * 0.06;
    return { place: (value) => value, value: (place) => place, range: [low - margin, high + margin] };
  }
  // Zero has no logarithm, so it gets the decade below the smallest value's.
  const zero = low ? -Infinity : Math.floor(Math.log10(least)) - 1;
  const place = (value) => (Number.isFinite(value) ? Math.max(zero, Math.log10(value)) : null);
  const margin = (place(high) - place(low)) * 0.05;
  return {
    place,
    value: (at) => (at <= zero ? 0 : 10 ** at),
    range: [place(low) - margin, place(high) + margin],
    incrs: [1, 2, 3, 5, 10, 20, 50, 100, 200],
  };
}

const scaledAxis = (scale, label, more) =>
  axis((at) => label(scale.value(at)), { ...(scale.incrs && { incrs: scale.incrs }), ...more });

function drawTimeline(holder, points, measure, unit, onPoint) {
  const values = points.map((point) => point[measure]);
  const scale = scaleFor(measure === "cost" ? [...values, ...baseline(values)] : [...values, 0, 100]);
  const label = (value) => (measure === "cost" ? amount(value, unit) : short(value));
  const yielons = points.map((point) => point.yielons);
  const line = (colour, scaleName) => ({
    scale: scaleName, stroke: paint(colour), width: 1.25, points: { show: points.length < 3 },
  });
  const zoomable = (_, low, high) => [low <= points[0].episode ? 0 : low, Math.max(high, 2)];
  return new uPlot({
    width: holder.clientWidth,
    height: 124,
    padding: [6, 0, 0, 0],
    legend: { show: false },
    cursor: { y: false },
    scales: {
      x: { time: false, range: zoomable },
      y: { range: scale.range },
      yielons: { range: [-5, 1.05 * Math.max(100, ...yielons)] },
    },
    series: [{}, line("--yielons", "yielons"), line("--ink", "y")],
    axes: [
      axis((value) => (Number.isInteger(value) ? exact.format(value) : ""),
        { size: 38, gap: BAND + TICK + 6, space: 90, grid: { show: false } }),
      scaledAxis(scale, label, { size: AXIS_WIDTH, space: 20 }),
      axis(short, {
        scale: "yielons", side: 1, size: 36, space: 24, stroke: paint("--yielons"), grid: { show: false },
      }),
    ],
    hooks: {
      draw: [(chart) => drawBand(chart, points)],
      setCursor: [(chart) => onPoint(chart.cursor.idx ?? null)],
    },
  }, [points.map((point) => point.episode), yielons, values.map(scale.place)], holder);
}

// A narrow range of costs is drawn from zero, so that noise looks like noise.
const baseline = (values) => (Math.max(...values) <= 50 * Math.min(...values) ? [0] : []);

function drawBand(chart, points) {
  const { ctx, bbox } = chart;
  const [band, tick, line] = [BAND, TICK, 1].map((size) => Math.round(size * devicePixelRatio));
  const top = bbox.top + bbox.height + line;
  const colours = new Map();
  const at = (episode) => Math.round(chart.valToPos(episode, "x", true));
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, top, bbox.width + line, tick + band);
  ctx.clip();
  const ink = paint("--ink");
  points.forEach((point, index) => {
    const from = at(index ? points[index - 1].episode : 0);
    if (!colours.has(point.algorithm)) colours.set(point.algorithm, paint(colourOf(point.algorithm)));
    ctx.fillStyle = colours.get(point.algorithm);
    ctx.fillRect(from, top + tick, at(point.episode) - from, band);
    ctx.fillStyle = ink;
    if (point.switches) ctx.fillRect(from, top, line, tick);
  });
  ctx.restore();
}

// `across` and `upward` are {name, values, label}; `winners` names each point's algorithm.
function drawMap(holder, across, upward, winners) {
  const [x, y] = [scaleFor(across.values), scaleFor(upward.values)];
  const order = [...winners.keys()]
    .filter((i) => across.values[i] !== null && upward.values[i] !== null)
    .sort((i, j) => across.values[i] - across.values[j]);
  const names = [...new Set(winners)];
  const dots = (name) => ({
    paths: () => null,
    points: { show: true, size: order.length > 300 ? 5 : 7, width: 0, fill: `${paint(colourOf(name))}c0` },
  });
  const heights = (name) => order.map((i) => (winners[i] === name ? y.place(upward.values[i]) : null));
  return new uPlot({
    width: holder.clientWidth,
    height: 250,
    legend: { show: false },
    cursor: { show: false },
    scales: { x: { time: false, range: () => x.range }, y: { range: y.range } },
    series: [{}, ...names.map(dots)],
    axes: [
      scaledAxis(x, across.label, { label: across.name, labelSize: 20, size: 24, space: 60 }),
      scaledAxis(y, upward.label, { label: upward.name, labelSize: 16, size: 52, space: 30 }),
    ],
  }, [order.map((i) => x.place(across.values[i])), ...names.map(heights)], holder);
}
