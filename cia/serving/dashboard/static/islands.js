// The islands' timelines, a page of them at a time.

const ISLANDS_PER_PAGE = 8;
const TICK_REACH_PIXELS = 5;
const collator = new Intl.Collator("en", { numeric: true });
const cards = new Map();
let islandPage = 0;

function paginate(islands) {
  const wanted = byId("find").value.trim().toLowerCase();
  const found = Object.keys(islands).filter((name) => name.toLowerCase().includes(wanted));
  const isLost = (name) => islands[name].state === "lost";
  found.sort((a, b) => isLost(b) - isLost(a) || collator.compare(a, b));
  const pages = Math.ceil(found.length / ISLANDS_PER_PAGE);
  islandPage = Math.max(0, Math.min(islandPage, pages - 1));
  const first = islandPage * ISLANDS_PER_PAGE;
  const names = found.slice(first, first + ISLANDS_PER_PAGE);
  byId("find").hidden = !wanted && pages < 2;
  byId("pager").hidden = pages < 2;
  byId("earlier").disabled = islandPage === 0;
  byId("later").disabled = islandPage >= pages - 1;
  fill(byId("shown"), `${first + 1}–${first + names.length} of ${count(found.length)}`);
  return names;
}

// Returns the names on this page.
function showIslands({ summary, timelines, islands: histories, has_cia: hasCia }, isCurrent) {
  const names = paginate(summary.islands);
  for (const [name, card] of cards) if (!names.includes(name)) removeCard(name, card);
  for (const name of names) if (!cards.has(name)) cards.set(name, new IslandCard(name));
  const [container, roots] = [byId("islands"), names.map((name) => cards.get(name).root)];
  if (roots.some((root, i) => root !== container.children[i])) container.replaceChildren(...roots);

  const hasCredit = Object.values(summary.islands).some((island) => island.credit !== null);
  byId("measure").hidden = !hasCredit;
  const measure = hasCredit ? byId("measure").value : "cost";
  fill(byId("measure-key"), measure === "cost" ? inUnit("mean cost", summary.unit) : measure);
  for (const name of names) {
    cards.get(name).describe(summary.islands[name], histories[name], isCurrent, live ? isCurrent : hasCia);
    if (Object.hasOwn(timelines, name)) cards.get(name).draw(timelines[name], measure, summary.unit);
  }
  return names;
}

function removeCard(name, card) {
  window.Plotly?.purge(card.plot);
  card.root.remove();
  cards.delete(name);
}

class IslandCard {
  constructor(name) {
    this.name = name;
    this.facts = element("div");
    this.caption = element("div", "caption note");
    this.plot = element("div", "plot");
    this.cursor = element("i", "cursor");
    const frame = element("div", "frame", this.plot, this.cursor);
    this.root = element("div", "island", this.facts, element("div", "", this.caption, frame));
    // Plotly's own hovering finds only the points of a line, and not a finger.
    for (const type of ["pointermove", "pointerdown"]) frame.addEventListener(type, (event) => this.point(event));
    frame.addEventListener("pointerleave", (event) => event.pointerType === "touch" || this.point(null));
  }

  describe(island, [lastSeen, loss], isCurrent, isHeard) {
    const state =
      island.state !== "running" ? island.state
      : isCurrent ? `${short(Math.round(10 * island.rate) / 10)} a second`
      : isHeard ? "running" : `last heard at ${clock(lastSeen)}`;
    this.latest = island.reason && ["Latest switch: ", userText(island.reason)];
    if (!this.pointed) fill(this.caption, this.latest);
    fill(this.facts,
      element("h3", "", userText(this.name),
        island.g_island && span("tag faint", "G-Island"),
        island.state === "lost" && span("tag lost", "lost")),
      island.algorithm && element("p", "", algorithm(island.algorithm)),
      note(`${counted(island.episodes, "episode")}, ${counted(island.switches, "switch", "switches")}`),
      note(state, island.policy && [", ", userText(island.policy), " policy"]),
      loss && element("p", `note ${island.state === "lost" ? "bad" : "warning"}`,
        `Lost on ${day(loss.time)} at ${clock(loss.time)}: `, userText(loss.cause),
        island.state !== "lost" && ". It was started again."));
  }

  async draw(series, measure, unit) {
    const drawn = `${series.points.at(-1)?.[0]} ${measure} ${[...colourNumbers]}`;
    // A chart is not redrawn under a mouse or off screen.
    const waits = this.drawn && measure === this.measure && (this.pointed === "mouse" || !isInViewport(this.root));
    if (!series.points.length || drawn === this.drawn || waits) return;
    Object.assign(this, { drawn, measure, unit, timeline: unpack(series) });
    await drawTimeline(this.plot, this.timeline, measure, unit);
  }

  point(event) {
    const place = event && this.timeline && locate(this.plot, event);
    this.pointed = place && event.pointerType;
    fill(this.caption, place ? describePlace(this.timeline, place, this.unit) : this.latest);
    this.cursor.style.left = place ? `${event.clientX - this.plot.getBoundingClientRect().left}px` : "";
  }
}

// A span of the band has one algorithm, and the switch that led to it.
function unpack({ texts, points: packedPoints, switches: packedSwitches }) {
  const switches = packedSwitches.map(([episode, time, previous, chosen, reason, isRoutine]) =>
    ({ episode, time, previous: texts[previous], algorithm: texts[chosen], reason: texts[reason], isRoutine }));
  const points = packedPoints.map(([episode, cost, count, chosen, latest, yielons, credit]) =>
    ({ episode, cost, switches: count, algorithm: texts[chosen], latest: switches[latest], yielons, credit }));
  const spans = points.flatMap((point, index) => {
    const before = points[index - 1];
    const whole = { from: before?.episode ?? 0, to: point.episode, algorithm: point.algorithm, latest: point.latest };
    const turn = point.switches === 1 ? point.latest.episode - 1 : whole.from;
    if (turn === whole.from) return [whole];
    return [{ ...whole, to: turn, algorithm: point.latest.previous, latest: before?.latest }, { ...whole, from: turn }];
  });
  return { points, switches, spans };
}

function isInViewport(shown) {
  const { top, bottom } = shown.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function describePlace({ points, switches, spans }, { at, episodesPerPixel, part }, unit) {
  if (part === "lines") return describePoint(points, at, unit);
  const pixelsTo = (tick) => Math.abs(tick.episode - 1 - at) / episodesPerPixel;
  const nearest = (ticks, reach) =>
    ticks.filter((tick) => pixelsTo(tick) <= reach).sort((a, b) => pixelsTo(a) - pixelsTo(b))[0];
  // In a crowd, the tall ticks are the ones that a reader aims at.
  const tick = part === "ticks" &&
    (nearest(switches.filter(({ isRoutine }) => !isRoutine), 1) ?? nearest(switches, TICK_REACH_PIXELS));
  const { latest, algorithm: name } = spans.find(({ to }) => at < to) ?? spans.at(-1);
  return tick || latest ? describeSwitch(tick || latest) : [algorithm(name), " was the first choice."];
}

const describeSwitch = ({ previous, algorithm: name, episode, time, reason }) => [
  previous ? [algorithm(previous), " → "] : "To ", algorithm(name),
  ` at episode ${count(episode)}, ${clock(time)}: `, userText(reason),
];

function describePoint(points, at, unit) {
  const point = points.find(({ episode }) => at < episode + 0.5) ?? points.at(-1);
  const from = (points[points.indexOf(point) - 1]?.episode ?? 0) + 1;
  return [
    from < point.episode ? `Episodes ${count(from)}–${count(point.episode)}: ` : `Episode ${count(from)}: `,
    algorithm(point.algorithm),
    `, cost ${amount(point.cost, unit)}`,
    point.credit !== null && `, credit ${short(point.credit)}`,
    point.yielons !== null && `, ${short(point.yielons)} yielons`,
    point.switches > 0 && `, ${counted(point.switches, "switch", "switches")}`,
  ];
}
