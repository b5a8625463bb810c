// The instances that are unsolved now, and the causes of failed attempts.

const SHOWN_FAILURES = 10;

function showUnsolved({ unsolved, unsolved_causes: causes }) {
  byId("unsolved").closest("section").hidden = !causes.length;
  fill(byId("unsolved-note"), `${counted(unsolved, "instance is", "instances are")} unsolved now. `,
    unsolved > causes.length && `These are the first ${count(causes.length)}; results.csv has all.`);
  const rows = causes.map(([name, cause]) => [userText(name), span("cause", userText(cause))]);
  fill(byId("unsolved"), table([["Instance", "name"], ["Cause", "prose"]], rows, SHOWN_FAILURES));
}

function showFailures({ summary, causes }) {
  const entries = Object.entries(summary.algorithms);
  const total = (key) => entries.reduce((sum, [, entry]) => sum + entry[key], 0);
  const rows = causes.map(({ algorithm: name, count: times, text, example, island, time }) => [
    name, times,
    [span("cause", userText(text)), example !== text && note("For example: ", span("cause", userText(example)))],
    [userText(island), ` at\u00a0${clock(time)}`],
  ]);
  for (const [name, entry] of entries) {
    const listed = causes.reduce((sum, cause) => sum + (cause.algorithm === name ? cause.count : 0), 0);
    if (entry.failures > listed) rows.push([name, entry.failures - listed, "rarer causes", ""]);
    if (entry.timeouts) rows.push([name, entry.timeouts, "ran out of time", ""]);
  }
  rows.sort((a, b) => b[1] - a[1]);
  fill(byId("failures-note"), rows.length
    ? `Of ${counted(total("runs"), "attempt")}, ${count(total("failures"))} failed and ${count(total("timeouts"))} ran out of time.`
    : "No run has failed or timed out.");
  fill(byId("failures"), rows.length > 0 && table(
    [["Algorithm", "tight"], ["Times", "number tight"], ["Cause", "prose"], ["Last seen", "tight faint"]],
    rows.map(([name, times, ...rest]) => [algorithm(name), count(times), ...rest]), SHOWN_FAILURES));
}
