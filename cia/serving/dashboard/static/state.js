// The report on a selector's state file, which keeps no history: only what its policy goes on from.

function showState(state) {
  document.title = `${state.name} · Yielory`;
  fill(byId("title"), userText(state.name));
  setStatus("", `State, saved ${moment(state.saved)}`);
  document.querySelector("main").hidden = false;
  const entries = Object.entries(state.algorithms);
  assignColours(Object.fromEntries(entries.map(([name, { wins }]) => [name, { episodes: wins }])));
  (state.credits ? showCredits : showModel)(state, entries);
}

function showModel({ rules, main_rules: main, map, unit, episodes, policy, is_too_soon: tooSoon }, entries) {
  const untried = entries.filter(([, entry]) => !entry.remembered).length;
  const remembered = entries.reduce((sum, [, entry]) => sum + entry.remembered, 0);
  fill(byId("rules"), rules.length === 0 ? note("No run has been learned from yet.") : [
    tooSoon && element("p", "warning", "Too soon to tell: these rules rest on very few runs."),
    rulesTable(main ?? rules, unit),
    note(
      `${inUnit("Costs are the policy's estimates per instance", unit)}. `,
      "Shares are of the instances that it remembers, which are not a uniform sample of the work. ",
      untried > 0 && `${counted(untried, "algorithm has", "algorithms have")} not run yet.`),
    main && element("details", "",
      element("summary", "note", `In full: the ${count(rules.length)} rules that yielory export writes`),
      rulesTable(rules, unit))]);
  fillTotals([
    ["Policy", policy], ["Episodes", count(episodes)], ["Runs remembered", count(remembered)],
    ["Algorithms", count(entries.length)],
  ]);
  const cost = ([, entry]) => entry.cost ?? Number.MAX_VALUE;
  const rows = entries.toSorted((a, b) => cost(a) - cost(b)).map(([name, entry]) => [
    [algorithm(name), !entry.always_applies && span("tag faint", "where it applies")],
    amount(entry.cost, unit), entry.cost === null ? "–" : percent(entry.wins),
    ...[entry.runs, entry.remembered, entry.failures, entry.timeouts].map(count),
  ]);
  const figures = ["Cost", "Cheapest on", "Runs", "Remembered", "Failed", "Timed out"];
  fill(byId("leaderboard-note"), inUnit("The estimated cost per instance", unit),
    ", had one algorithm alone run on the remembered instances. Failures and timeouts are among the remembered runs.");
  fill(byId("leaderboard"), table(["Algorithm", ...figures.map((name) => [name, "number"])], rows));
  showMap(map, unit);
}

function showCredits({ credits, policy }, entries) {
  byId("map").closest("section").hidden = true;
  byId("leaderboard").closest("section").classList.remove("wide");
  fill(byId("rules"),
    element("p", "", credits.current === null ? "No algorithm is in use yet." : ["In use: ", algorithm(credits.current)]),
    note(`The ${policy} policy runs one algorithm at a time. It ignores features and keeps no costs, `,
      "so its state does not show which algorithm is best."));
  fillTotals([
    ["Policy", policy], ["Latest credit, of 100", short(credits.credit)],
    ...(credits.yielons === null ? [] : [["Yielons", short(credits.yielons)]]),
  ]);
  const record = (name) => (Object.hasOwn(credits.records, name) ? credits.records[name] : null);
  const ranked = entries.map(([name]) => name).sort((a, b) => (record(b) ?? -1) - (record(a) ?? -1));
  fill(byId("leaderboard-note"), "The highest credit of a single run. Unless the task gives credits, it is 1 / cost.");
  fill(byId("leaderboard"), table(["Algorithm", ["Highest credit", "number"]],
    ranked.map((name) => [algorithm(name), short(record(name))])));
}
