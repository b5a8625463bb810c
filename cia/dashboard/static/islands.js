// The islands' timelines, a page of them at a time.

const ISLANDS_PER_PAGE = 8;
const collator = new Intl.Collator("en", { numeric: true });
const cards = new Map();
let islandPage = 0;

function turnPage(islands) {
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
function showIslands({ summary, timelines }, live) {
  const names = turnPage(summary.islands);
  for (const [name, card] of cards) if (!names.includes(name)) forgetCard(name, card);
  for (const name of names) if (!cards.has(name)) cards.set(name, new IslandCard(name));
  const [holder, roots] = [byId("islands"), names.map((name) => cards.get(name).root)];
  if (roots.some((root, i) => root !== holder.children[i])) holder.replaceChildren(...roots);

  const hasCredit = Object.values(summary.islands).some((island) => island.credit !== null);
  byId("measure").hidden = !hasCredit;
  const measure = hasCredit ? byId("measure").value : "cost";
  fill(byId("measure-key"), measure === "cost" ? inUnit("mean cost", summary.unit) : measure);
  for (const name of names) {
    cards.get(name).describe(summary.islands[name], live);
    if (Object.hasOwn(timelines, name)) cards.get(name).draw(timelines[name], measure, summary.unit);
  }
  return names;
}

function forgetCard(name, card) {
  card.chart?.destroy();
  card.root.remove();
  cards.delete(name);
}

class IslandCard {
  constructor(name) {
    this.name = name;
    this.facts = element("div");
    this.caption = element("div", "caption note");
    this.plot = element("div");
    this.root = element("div", "island", this.facts, element("div", "", this.caption, this.plot));
  }

  describe(island, live) {
    const running = live && island.state === "running";
    this.latest = island.reason && ["Latest switch: ", named(island.reason)];
    if (!this.pointedAt) fill(this.caption, this.latest);
    fill(this.facts,
      element("h3", "", named(this.name),
        island.g_island && span("tag faint", "G-Island"),
        island.state === "lost" && span("tag lost", "lost")),
      island.algorithm && element("p", "", algorithm(island.algorithm)),
      note(`${counted(island.episodes, "episode")}, ${counted(island.switches, "switch", "switches")}`),
      note(running ? `${short(Math.round(10 * island.rate) / 10)} a second` : island.state,
        island.policy && [", ", named(island.policy), " policy"]));
  }

  draw({ texts, points: packed }, measure, unit) {
    const drawn = `${packed.at(-1)?.[0]} ${measure} ${[...colourNumbers]}`;
    // A chart that someone is reading holds still.
    const zoomed = this.chart && (this.chart.scales.x.min > 0 || this.chart.scales.x.max < this.reach);
    const held = this.measure === measure && (zoomed || this.pointedAt);
    if (!packed.length || drawn === this.drawn || held) return;
    const points = packed.map(([episode, cost, switches, chosen, reason, yielons, credit]) =>
      ({ episode, cost, switches, algorithm: texts[chosen], reason: texts[reason], yielons, credit }));
    Object.assign(this, { drawn, measure, reach: points.at(-1).episode });
    this.chart?.destroy();
    this.chart = drawTimeline(this.plot, points, measure, unit, (index) => {
      this.pointedAt = index !== null;
      fill(this.caption, this.pointedAt ? describePoint(points, index, unit) : this.latest);
    });
  }
}

function describePoint(points, index, unit) {
  const point = points[index];
  const from = (points[index - 1]?.episode ?? 0) + 1;
  // A tick is a pixel wide, so one close by counts as pointed at.
  const reach = Math.floor(points.length / 100);
  const nearby = points.slice(Math.max(0, index - reach), index + reach + 2);
  const switched = point.switches ? point : nearby.find((other) => other.switches);
  return [
    from < point.episode ? `Episodes ${count(from)}–${count(point.episode)}: ` : `Episode ${count(from)}: `,
    algorithm(point.algorithm),
    `, cost ${amount(point.cost, unit)}`,
    point.credit !== null && `, credit ${short(point.credit)}`,
    point.yielons !== null && `, ${short(point.yielons)} yielons`,
    switched && [
      switched.switches > 1 ? `. ${count(switched.switches)} switches, the last to ` : ". Switched to ",
      named(switched.algorithm), ": ", named(switched.reason),
    ],
  ];
}
