// Gets task views or a state's view, from inside the page or from the CIA, and shows them.

const REFRESH_MILLISECONDS = 2000;
const embedded = JSON.parse(byId("data").textContent);
const live = embedded === null;
const stateView = live || Array.isArray(embedded) ? null : embedded;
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
  assignColours(summary.algorithms);
  for (const section of [showRules, showSaving, showTotals, showLeaderboard, showGroups, showFailures, showEvents]) {
    section(taskView, live);
  }
  const version = `${advice?.episodes} ${[...colourNumbers]}`;
  if (version !== mapped) refreshMap();
  mapped = version;
  refreshIslands();
}

function refreshMap() {
  if (stateView) showMap(stateView.map, stateView.unit);
  else showMap(taskView.advice?.map, taskView.summary.unit);
}

function refreshIslands() {
  const asked = shownIslands;
  shownIslands = showIslands(taskView, live);
  if (shownIslands.some((name) => !asked.includes(name) && !Object.hasOwn(taskView.timelines, name))) wake();
}

function clearCharts() {
  mapped = null;
  for (const [name, card] of cards) removeCard(name, card);
}

function redraw() {
  clearCharts();
  if (stateView) showState(stateView);
  if (taskView) show([...byId("task").options].map((option) => option.value), taskView);
}

function setStatus(kind, text) {
  byId("status").className = kind;
  fill(byId("status"), text);
}

function showReport() {
  const chosen = embedded[Math.max(0, byId("task").selectedIndex)];
  show(embedded.map(({ summary }) => summary.task), chosen);
  if (chosen?.ended) setStatus("", `Report, up to ${moment(chosen.ended)}`);
}

async function fetchTaskView() {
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

onPick("task", () => (live ? wake() : showReport()));
onPick("across", refreshMap);
onPick("upward", refreshMap);
onPick("measure", refreshIslands);
onPick("kind", () => showEvents(taskView));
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
} else showReport();
