// The islands' timelines, a page of them at a time.

const ISLANDS_PER_PAGE = 8;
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
function showIslands({ summary, timelines }, live) {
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
    cards.get(name).describe(summary.islands[name], live);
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
    this.root = element("div", "island", this.facts, element("div", "", this.caption, this.plot));
  }

  describe(island, live) {
    const running = live && island.state === "running";
    this.latest = island.reason && ["Latest switch: ", userText(island.reason)];
    if (!this.hovered) fill(this.caption, this.latest);
    fill(this.facts,
      element("h3", "", userText(this.name),
        island.g_island && span("tag faint", "G-Island"),
        island.state === "lost" && span("tag lost", "lost")),
      island.algorithm && element("p", "", algorithm(island.algorithm)),
      note(`${counted(island.episodes, "episode")}, ${counted(island.switches, "switch", "switches")}`),
      note(running ? `${short(Math.round(10 * island.rate) / 10)} a second` : island.state,
        island.policy && [", ", userText(island.policy), " policy"]));
  }

  async draw({ texts, points: packed }, measure, unit) {
    const drawn = `${packed.at(-1)?.[0]} ${measure} ${[...colourNumbers]}`;
    // A chart is not redrawn while it is hovered or off screen.
    const waits = this.drawn && measure === this.measure && (this.hovered || !isInViewport(this.root));
    if (!packed.length || drawn === this.drawn || waits) return;
    Object.assign(this, { drawn, measure });
    const points = packed.map(([episode, cost, switches, chosen, reason, yielons, credit]) =>
      ({ episode, cost, switches, algorithm: texts[chosen], reason: texts[reason], yielons, credit }));
    await drawTimeline(this.plot, points, measure, unit);
    const point = (event) => {
      this.hovered = Boolean(event);
      fill(this.caption, event ? describePoint(points, event.points[0].pointIndex, unit) : this.latest);
    };
    this.plot.removeAllListeners?.();
    this.plot.on?.("plotly_hover", point).on("plotly_unhover", () => point(null));
  }
}

function isInViewport(shown) {
  const { top, bottom } = shown.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function describePoint(points, index, unit) {
  const point = points[index];
  const from = (points[index - 1]?.episode ?? 0) + 1;
  // A tick is a pixel wide, so one close by counts as pointed at.
  const radius = Math.floor(points.length / 100);
  const nearby = points.slice(Math.max(0, index - radius), index + radius + 2);
  const switched = point.switches ? point : nearby.find((other) => other.switches);
  return [
    from < point.episode ? `Episodes ${count(from)}–${count(point.episode)}: ` : `Episode ${count(from)}: `,
    algorithm(point.algorithm),
    `, cost ${amount(point.cost, unit)}`,
    point.credit !== null && `, credit ${short(point.credit)}`,
    point.yielons !== null && `, ${short(point.yielons)} yielons`,
    switched && [
      switched.switches > 1 ? `. ${count(switched.switches)} switches, the last to ` : ". Switched to ",
      userText(switched.algorithm), ": ", userText(switched.reason),
    ],
  ];
}
