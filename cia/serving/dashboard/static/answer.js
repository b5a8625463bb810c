// The top of the page: the rules, the saving, the totals and the map.

const MIN_RUNS_TO_COMPARE = 30;

function showRules({ advice, summary }) {
  if (!advice) return fill(byId("rules"), note("There is no episode yet."));
  const { rules, map } = advice;
  const single = rules.length === 1;
  const untried = Object.entries(summary.algorithms).filter(([, a]) => !a.runs && !a.retired);
  const overtaken = single && summary.best !== null && summary.best !== rules[0].algorithm;
  fill(byId("rules"),
    rulesTable(rules, summary.unit),
    note(
      `${inUnit("Costs are estimates per instance", summary.unit)}, with every algorithm priced on the same instances. `,
      rules.some((rule) => rule.is_close) && "Where it is close, the next best may really be the better. ",
      single && (map.feature_names.length
        ? "No simple rule on the features does reliably better than this one algorithm. "
        : "Give the task features to learn where others win. "),
      overtaken && ["On the most recent instances, ", userText(summary.best), " leads. "],
      untried.length > 0 && `${counted(untried.length, "algorithm has", "algorithms have")} not run yet.`));
}

function rulesTable(rules, unit) {
  const rows = rules.map((rule) => [
    rule.when.length ? rule.when.map((part, i) => [i > 0 && " and ", condition(part)]) : "always",
    algorithm(rule.algorithm),
    percent(rule.share),
    amount(rule.cost, unit),
    rule.runner_up === null ? "–" : [
      userText(rule.runner_up), `, ${amount(rule.runner_up_cost, unit)}`,
      rule.is_close && span("tag", "close"),
    ],
  ]);
  return table(["When", ["Use", "tight"], ["Share", "number"], ["Cost", "number"], ["Next best", "tight faint"]], rows);
}

function condition({ feature, times, over, at_least: least, below, or_missing: missing, is_category: isCategory }) {
  if (isCategory) return [least === null && "not ", userText(featureName(feature))];
  const operand = (sign) => (other) => [`\u00a0${sign}\u00a0`, userText(featureName(other))];
  const name = [userText(featureName(feature)), times.map(operand("×")), over.map(operand("/"))];
  if (least === null && below === null) return [name, missing ? " is missing" : " is given"];
  const [low, high] = [least, below].map((bound) => exact.format(bound));
  const bounded =
    least === null ? [name, `\u00a0<\u00a0${high}`]
    : below === null ? [name, `\u00a0≥\u00a0${low}`]
    : [`${low}\u00a0≤\u00a0`, name, `\u00a0<\u00a0${high}`];
  return [bounded, missing && " (or missing)"];
}

const featureName = (name) => name.replace(/^#(\d+)(?=$|[=[])/, "features[$1]");

function showSaving({ advice, summary }) {
  if (!advice) return fill(byId("saving"));
  const { saving, cost } = advice;
  // A share of a total that is zero or negative means nothing.
  const relative = saving.low > 0 && cost >= 0;
  const gain = (fixed) => (relative ? 1 - cost / fixed : fixed - cost);
  const size = (value) => (relative ? percent(value) : amount(value, summary.unit));
  const saved = gain(saving.fixed_cost);
  const much = relative && saved < -9 ? `${short(1 - saved)} times the cost` : `${size(Math.abs(saved))} ${saved > 0 ? "less" : "more"} cost`;
  const unsure = saving.low < cost && cost < saving.high;
  const totals = [
    [userText(saving.algorithm), saving.fixed_cost, colourOf(saving.algorithm)],
    ["selection", cost, "--ink"],
  ];
  const byRules = advice.rules.reduce((sum, rule) => sum + rule.share * rule.cost * advice.episodes, 0);
  if (saving.exact) totals.push(["oracle", saving.oracle_cost, "--other"]);
  else if (advice.rules.length > 1) totals.push(["the rules", byRules, "--other"]);
  const longest = Math.max(...totals.map(([, total]) => Math.abs(total))) || 1;
  const bars = totals.map(([name, total, colour]) => [
    span("", name),
    coloured(span("track", barSegment("", 0, Math.abs(total) / longest)), colour),
    span("number", amount(total, summary.unit, 1e12)),
  ]);
  const same = Math.abs(saving.fixed_cost - cost) <= 5e-4 * Math.abs(cost);
  const fixed = summary.algorithms[saving.algorithm];
  const hasFailures = !saving.exact && summary.penalty === null && fixed.runs > fixed.solved;
  const [headline, lead] =
    same ? ["Nothing", "It cost the same as"]
    : unsure && fixed.runs < MIN_RUNS_TO_COMPARE ? ["Too soon to tell", "Too little is known of"]
    : [much, much.includes("times") ? "of" : "than"];
  fill(byId("saving"),
    element("p", "",
      span(`headline ${same || unsure ? "" : saved > 0 ? "good" : "warning"}`, headline),
      span("tag faint", saving.exact ? "exact" : "estimate"),
      element("br"), `${lead} the best fixed algorithm, `, algorithm(saving.algorithm),
      unsure && headline === much ? ". That is within the margin of error." : "."),
    element("div", "bars", bars),
    note(`${inUnit(`Total cost of ${counted(advice.episodes, "episode")}`, summary.unit)}. `,
      saved < 0 && !same && "Selection's includes its trials of poor algorithms. ",
      summary.penalty !== null && `An unsolved instance counts as ${amount(summary.penalty, summary.unit)}. `,
      saving.exact
        ? "The trace records every algorithm on every instance."
        : ["The fixed algorithm's is estimated from its runs on similar instances: plausibly ",
          `${amount(saving.low, summary.unit)} to ${amount(saving.high, summary.unit)}.`],
      hasFailures && " Each of its failures counts as ten of the most expensive runs."));
}

function showTotals({ summary, began, ended }, live) {
  const islands = Object.values(summary.islands);
  const inState = (state) => islands.filter((island) => island.state === state).length;
  const lost = inState("lost");
  fillTotals([
    ["Episodes", count(summary.episodes)],
    live
      ? ["Episodes a second", short(Math.round(10 * islands.reduce((sum, i) => sum + i.rate, 0)) / 10)]
      : ["From first to last", duration(ended - began)],
    [live ? "Islands running" : "Islands",
      [live && `${count(inState("running"))} of `, count(islands.length), lost > 0 && span("bad", `, ${count(lost)} lost`)]],
    ["Switches", count(summary.switches)],
    ["Unsolved", span(summary.unsolved ? "bad" : "", count(summary.unsolved))],
    [inUnit("Cost per instance", summary.unit), amount(summary.cost / summary.episodes, summary.unit)],
  ]);
}

function fillTotals(totals) {
  fill(byId("totals"), totals.map(([name, value]) =>
    element("div", "", element("dt", "", name), element("dd", "", value))));
}

function showMap(map, unit) {
  const mapped = Boolean(map?.feature_names.length);
  byId("axes").hidden = byId("map-frame").hidden = !mapped;
  fill(byId("map-note"), mapped
    ? "A sample of the instances, coloured by the algorithm estimated to be cheapest on each."
    : "This needs features: numbers that describe each instance, such as its size.");
  if (!mapped) return;
  const quantities = [
    ...map.feature_names.map((name, i) => ({ name: featureName(name), values: map.features[i], unit: "" })),
    { name: "lowest cost", values: map.costs, unit },
  ];
  const names = quantities.map((quantity) => quantity.name);
  const [across, upward] = ["across", "upward"].map((id, i) => {
    setOptions(byId(id), names, names[i]);
    fill(byId(`${id}-name`), byId(id).value);
    return quantities[byId(id).selectedIndex];
  });
  const winners = map.winners.map((index) => map.algorithms[index]);
  drawMap(byId("map"), across, upward, winners);
  fill(byId("map-legend"), map.algorithms.filter((name) => winners.includes(name)).map(algorithm));
}
