// Gets pictures, from inside the page or from the CIA, and shows them.

const REFRESH_MILLISECONDS = 2000;
const embedded = JSON.parse(byId("data").textContent);
const live = embedded === null;
let picture = null;
let shownIslands = [];
let mapped = null;
let wake = () => {};

function show(tasks, fresh) {
  if (fresh?.summary.task !== picture?.summary.task) forgetCharts();
  picture = fresh;
  byId("empty").hidden = Boolean(picture);
  document.querySelector("main").hidden = !picture;
  if (!picture) return;
  const { summary, advice } = picture;
  document.title = `${summary.task} · Yielory`;
  fill(byId("title"), named(summary.task));
  setOptions(byId("task"), tasks, summary.task);
  byId("task").hidden = tasks.length < 2;
  assignColours(summary.algorithms);
  for (const section of [showRules, showSaving, showTotals, showLeaderboard, showGroups, showFailures, showEvents]) {
    section(picture, live);
  }
  const version = `${advice?.episodes} ${[...colourNumbers]}`;
  if (version !== mapped) showMap(picture);
  mapped = version;
  refreshIslands();
}

function refreshIslands() {
  const asked = shownIslands;
  shownIslands = showIslands(picture, live);
  if (shownIslands.some((name) => !asked.includes(name) && !Object.hasOwn(picture.timelines, name))) wake();
}

function forgetCharts() {
  mapped = null;
  for (const [name, card] of cards) forgetCard(name, card);
}

function redraw() {
  forgetCharts();
  if (picture) show([...byId("task").options].map((option) => option.value), picture);
}

function setStatus(kind, text) {
  byId("status").className = kind;
  fill(byId("status"), text);
}

function showReport() {
  const chosen = embedded[Math.max(0, byId("task").selectedIndex)];
  show(embedded.map(({ summary }) => summary.task), chosen);
  if (!chosen?.ended) return;
  const ended = new Date(1000 * chosen.ended).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
  setStatus("", `Report, up to ${ended}`);
}

async function fetchPicture() {
  const query = new URLSearchParams(location.search);
  query.set("task", byId("task").value);
  for (const name of shownIslands) query.append("island", name);
  const response = await fetch(`data?${query}`).catch(() => null);
  const data = response?.ok && (await response.json().catch(() => null));
  if (data) {
    setStatus("live", "Live");
    show(data.tasks, data.picture);
  } else if (response?.status === 403) {
    setStatus("silent", "The CIA has a new token. Open the address that it printed.");
  } else {
    setStatus("silent", "The CIA is not answering. If the run is over, use yielory report.");
  }
}

async function follow() {
  for (;;) {
    const woken = new Promise((resolve) => { wake = resolve; });
    if (!document.hidden) await fetchPicture().catch(reportError);
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS))]);
  }
}

function onPick(id, react) {
  byId(id).addEventListener("change", () => {
    byId(id).dataset.picked = byId(id).value;
    react();
  });
}

function turnTo(page) {
  islandPage = page;
  refreshIslands();
}

onPick("task", () => (live ? wake() : showReport()));
onPick("across", () => showMap(picture));
onPick("upward", () => showMap(picture));
onPick("measure", refreshIslands);
onPick("kind", () => showEvents(picture));
byId("find").addEventListener("input", () => turnTo(0));
byId("earlier").addEventListener("click", () => turnTo(islandPage - 1));
byId("later").addEventListener("click", () => turnTo(islandPage + 1));
addEventListener("scrollend", () => picture && refreshIslands());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

let width = document.body.clientWidth;
new ResizeObserver(() => {
  if (width !== document.body.clientWidth) requestAnimationFrame(redraw);
  width = document.body.clientWidth;
}).observe(document.body);

if (live) follow();
else showReport();
