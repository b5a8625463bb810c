// Gets task views or a state's view, from inside the page or from the CIA, and shows them.

const REFRESH_MILLISECONDS = 2000;
const PATIENCE_MILLISECONDS = 2500;
const embedded = JSON.parse(byId("data").textContent);
const live = embedded === null;
const stateView = live || Array.isArray(embedded) ? null : embedded;
// Whole views of all tasks: a report's, or those that the CIA sent as it stopped.
let storedViews = Array.isArray(embedded) ? embedded : null;
let isCurrent = false; // what is shown is happening now
let taskView = null;
let shownIslands = [];
let mapped = null;
let wake = () => {};

function show(tasks, fresh) {
  if (fresh?.summary.task !== taskView?.summary.task) clearCharts();
  taskView = fresh;
  byId("empty").hidden = Boolean(taskView);
  document.querySelector("main").hidden = !taskView;
  if (!taskView) return;
  const { summary, advice } = taskView;
  document.title = `${summary.task} · Yielory`;
  fill(byId("title"), userText(summary.task));
  setOptions(byId("task"), tasks, summary.task);
  byId("task").hidden = tasks.length < 2;
  assignColours(summary.algorithms, namedAlgorithms(taskView));
  for (const section of [showRules, showSaving, showLeaderboard, showGroups, showUnsolved, showFailures, showEvents]) {
    section(taskView, isCurrent);
  }
  showTotals({ ...taskView, summary: { ...summary, unsolved: taskView.unsolved } }, isCurrent);
  const version = `${advice?.episodes} ${[...colourNumbers]}`;
  if (version !== mapped) refreshMap();
  mapped = version;
  refreshIslands();
}

// Those that the page recommends, and then those that win somewhere on its map.
function namedAlgorithms({ summary, advice }) {
  const winners = advice?.map?.winners.map((index) => advice.map.algorithms[index]) ?? [];
  return [summary.best, ...(advice?.rules ?? []).map((rule) => rule.algorithm), ...winners];
}

function refreshMap() {
  if (stateView) showMap(stateView.map, stateView.unit);
  else showMap(taskView.advice?.map, taskView.summary.unit);
}

function refreshIslands() {
  const asked = shownIslands;
  shownIslands = showIslands(taskView, isCurrent);
  if (shownIslands.some((name) => !asked.includes(name) && !Object.hasOwn(taskView.timelines, name))) wake();
}

function clearCharts() {
  mapped = null;
  for (const [name, card] of cards) removeCard(name, card);
}

function redraw() {
  clearCharts();
  if (stateView) showState(stateView);
  showAgain();
}

function showAgain() {
  if (taskView) show([...byId("task").options].map((option) => option.value), taskView);
}

function showStored() {
  const chosen = storedViews.find(({ summary }) => summary.task === byId("task").value) ?? storedViews[0];
  isCurrent = false;
  show(storedViews.map(({ summary }) => summary.task), chosen);
  showEnd(chosen, live ? ["stale", "The CIA has stopped"] : ["", chosen?.ended && `Report, up to ${moment(chosen.ended)}`]);
}

function showSilence(kind, text) {
  if (storedViews || taskView?.end) return;
  setStatus(kind, text, answeredAt > 0 && ` Last update at ${clock(answeredAt)}.`);
  if (!isCurrent) return;
  isCurrent = false;
  showAgain();
}

let answeredAt = 0;
let awaitsEnd = false;

async function ask(path, query) {
  const response = await fetch(`${path}?${query}`, { cache: "no-store" }).catch(() => null);
  return [response?.ok && (await response.json().catch(() => null)), response?.status];
}

async function fetchTaskView() {
  const query = new URLSearchParams(location.search);
  query.set("task", byId("task").value);
  query.set("events_of", byId("events-of").value);
  for (const name of shownIslands) query.append("island", name);
  // A CIA that is frozen or cut off refuses nothing: the request just waits.
  const late = setTimeout(showSilence, PATIENCE_MILLISECONDS, "stale", "Stale: the CIA is slow to answer.");
  const before = storedViews;
  const [data, status] = await ask("data", query);
  clearTimeout(late);
  if (storedViews !== before) return;
  if (data) {
    [storedViews, isCurrent, answeredAt] = [null, !data.picture?.end, Date.now() / 1000];
    awaitEnd().catch(reportError);
    showEnd(data.picture, ["live", "Live"]);
    show(data.tasks, data.picture);
  } else if (status === 403) {
    showSilence("silent", "The CIA has a new token. Open the address that it printed.");
  } else {
    showSilence("silent", "The CIA is not answering. If the run is over, use yielory report.");
  }
}

async function awaitEnd() {
  if (awaitsEnd) return;
  awaitsEnd = true;
  const query = new URLSearchParams(location.search);
  const [views] = await ask("end", query);
  awaitsEnd = false;
  if (!views) return;
  ask("end", `${query}&received=1`);
  storedViews = views;
  showStored();
}

async function follow() {
  awaitEnd().catch(reportError);
  for (;;) {
    const woken = new Promise((resolve) => { wake = resolve; });
    if (!document.hidden) await fetchTaskView().catch(reportError);
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS))]);
  }
}

function onPick(id, react) {
  byId(id).addEventListener("change", () => {
    byId(id).dataset.picked = byId(id).value;
    react();
  });
}

function goToPage(page) {
  islandPage = page;
  refreshIslands();
}

onPick("task", () => (storedViews ? showStored() : wake()));
onPick("across", refreshMap);
onPick("upward", refreshMap);
onPick("measure", refreshIslands);
onPick("kind", () => showEvents(taskView));
onPick("events-of", () => {
  showEvents(taskView);
  wake();
});
addEventListener("click", ({ target }) => target.closest("button.more")?.closest(".scroll").classList.toggle("whole"));
document.addEventListener("visibilitychange", () => wake());
byId("find").addEventListener("input", () => goToPage(0));
byId("earlier").addEventListener("click", () => goToPage(islandPage - 1));
byId("later").addEventListener("click", () => goToPage(islandPage + 1));
addEventListener("scrollend", () => taskView && refreshIslands());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

let width = document.body.clientWidth;
new ResizeObserver(() => {
  if (width !== document.body.clientWidth) requestAnimationFrame(redraw);
  width = document.body.clientWidth;
}).observe(document.body);

if (live) follow();
else if (stateView) {
  for (const section of document.querySelectorAll(".history")) section.hidden = true;
  byId("advice").className = "state";
  showState(stateView);
} else showStored();
