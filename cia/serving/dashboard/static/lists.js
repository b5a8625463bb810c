// The leaderboard and the kinds of instance.

function showLeaderboard({ summary }) {
  const { unit } = summary;
  const cost = ([, entry]) => entry.expected_cost ?? Number.MAX_VALUE;
  const ranked = Object.entries(summary.algorithms).sort((a, b) =>
    (b[0] === summary.best) - (a[0] === summary.best) || b[1].always_applies - a[1].always_applies || cost(a) - cost(b));
  const scale = scaleFor(ranked.flatMap(([, entry]) => [entry.expected_low, entry.expected_high]));
  const [low, high] = scale.range;
  const at = (value) => (scale.place(value) - low) / (high - low);
  const range = (from, to) => (summary.baselines ? "exact" : `${amount(from, unit)} to ${amount(to, unit)}`);
  const rows = ranked.map(([name, entry]) => [
    [algorithm(name), standing(name, summary), entry.retired && span("tag faint", "retired"),
      !entry.always_applies && span("tag faint", "where it applies")],
    entry.known ? amount(entry.expected_cost, unit) : "not known",
    entry.expected_cost !== null && coloured(span("track",
      barSegment("range", at(entry.expected_low), at(entry.expected_high)),
      entry.known && barSegment("estimate", at(entry.expected_cost))), colourOf(name)),
    entry.expected_cost !== null && range(entry.expected_low, entry.expected_high),
    percent(entry.episodes / (summary.episodes || 1)),
  ]);
  const columns = ["Algorithm", ["Cost", "number"], scale.logarithmic ? "Logarithmic scale" : "",
    ["Range", "number faint"], ["Chosen", "number"]];
  fill(byId("leaderboard-note"), inUnit("The cost per instance", unit), summary.baselines
    ? ", had one algorithm alone run, as the trace records it."
    : ", had one algorithm alone run on all the instances, and its plausible range.");
  fill(byId("leaderboard"), table(columns, rows));
}

function standing(name, { best, rivals, undecided }) {
  if (!undecided) return name === best && span("tag good", "best");
  return (name === best || rivals.includes(name)) && span("tag faint", "undecided");
}

function showGroups({ summary }) {
  const rows = Object.entries(summary.groups).map(([group, wins]) => {
    const ranked = Object.entries(wins).sort((a, b) => b[1] - a[1]);
    const solved = ranked.reduce((sum, [, number]) => sum + number, 0);
    const shares = ranked.slice(0, 3).map(([name, number], i) =>
      [i > 0 && "\u2003", algorithm(name), `\u00a0${percent(number / solved)}`]);
    return [userText(group), shares, count(solved)];
  });
  fill(byId("groups"), rows.length > 0 && table(["Kind of instance", "Solved by", ["Solved", "number"]], rows));
}
