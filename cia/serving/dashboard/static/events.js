// The latest events, and their two filters.

const SHOWN_EVENTS = 15;

// The first option lets everything through. Its value is empty, which no name is.
function filterOptions(id, everything, values) {
  const select = byId(id);
  setOptions(select, ["", ...[...new Set([select.value, ...values])].filter(Boolean).sort(collator.compare)]);
  fill(select[0], everything);
  return select.value;
}

function showEvents({ events, summary }) {
  const island = filterOptions("events-of", "all islands", Object.keys(summary.islands));
  const kind = filterOptions("kind", "all kinds", events.map((event) => event.verb));
  const shown = events.filter((event) => (!kind || event.verb === kind) && (!island || event.island === island));
  const rows = shown.map((event) => [
    clock(event.time),
    userText(event.island || "CIA"),
    span(event.is_routine ? "faint" : event.kind, event.verb),
    event.phrases.map(([role, text]) => (role === "algorithm" ? algorithm(text) : span(role, userText(text)))),
  ]);
  const columns = [["Time", "tight faint time"], ["Island", "tight"], ["Event", "tight"], ["", "prose"]];
  fill(byId("events"), rows.length ? table(columns, rows, SHOWN_EVENTS) : note("There is no such event."));
}
