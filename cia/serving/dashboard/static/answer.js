// The top of the page: the rules, the saving, the totals and the map.

function showRules({ advice, summary }) {
  if (!advice) return fill(byId("rules"), note("There is no episode yet."));
  const { rules, map } = advice;
  if (!rules.length) return fill(byId("rules"), note("Nothing was solved, so there is no rule."));
  const single = rules.length === 1;
  const untried = Object.entries(summary.algorithms).filter(([, a]) => !a.runs && !a.retired);
  const notRun = untried.length > 0 && `${counted(untried.length, "algorithm has", "algorithms have")} not run yet.`;
  if (summary.too_soon) return fill(byId("rules"), note(`Too soon to tell, after ${counted(summary.episodes, "episode")}. `, notRun));
  fill(byId("rules"),
    advice.is_unproven && element("p", "", span("warning", "Unproven."),
      ` ${single ? "This is" : "These are"} the likeliest, but a fixed algorithm that ran little may well do better.`),
    rulesTable(rules, summary.unit),
    note(
      `${inUnit("Costs are estimates per instance", summary.unit)}, with every algorithm priced on the same instances. `,
      rules.some((rule) => rule.is_close) && "Where it is close, another may really be the better. ",
      single && (map.feature_names.length
        ? "The runs show no simple rule on the features that does better than this one algorithm. "
        : "Give the task features to learn where others win. "),
      notRun));
}

function rulesTable(rules, unit) {
  const rows = rules.map((rule) => [
    rule.when.length ? rule.when.map((part, i) => [i > 0 && " and ", condition(part)]) : "always",
    [algorithm(rule.algorithm), !rule.always_applies && span("tag faint", "where it applies")],
    percent(rule.share),
    [amount(rule.cost, unit), rule.low !== null && rule.high - rule.low > Math.abs(rule.cost) / 2 &&
      span("faint below", ` ${amount(rule.low, unit)} to ${amount(rule.high, unit)}`)],
    rule.runner_up === null ? "–" : [
      userText(rule.runner_up),
      span("below", ` ${rule.is_runner_up_known ? amount(rule.runner_up_cost, unit) : "not known"}`,
        rule.is_close && span("tag", "close")),
    ],
  ]);
  return table(["When", ["Use", "tight"], ["Share", "number"], ["Cost", "number"], ["Next best", "tight faint"]], rows);
}

function condition({ feature, times, over, at_least: least, below, or_missing: missing, is_category: isCategory }) {
  if (isCategory) {
    const [, name, value] = featureName(feature).match(/^(.+?)=(.*)$/s);
    return [userText(name), least === null ? " is not " : " is ", userText(value)];
  }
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
  const { saving, unit } = summary;
  const only = (headline, style, text) =>
    fill(byId("saving"), element("p", "", span(`headline ${style}`, headline), element("br"), text));
  if (!advice) return fill(byId("saving"));
  if (summary.unsolved === summary.episodes) return only("Nothing was solved", "warning", "So there is nothing to compare.");
  if (summary.too_soon) return only("Too soon to tell", "", `There ${summary.episodes === 1 ? "is" : "are"} only ${counted(summary.episodes, "episode")}.`);
  if (!saving) return only("Not known", "", "No algorithm that has run is known to apply to every instance.");
  const { cost } = saving;
  // A share of a total that is zero or negative means nothing.
  const relative = saving.low > 0 && cost >= 0;
  const gain = (fixed) => (relative ? 1 - cost / fixed : fixed - cost);
  const much = (saved) =>
    !relative ? [amount(Math.abs(saved), unit), unit && unit !== "s" ? [" ", userText(unit)] : " in cost", saved > 0 ? " less" : " more"]
    : saved < -9 ? `${short(1 - saved)} times the cost`
    : `${percent(Math.abs(saved))} ${saved > 0 ? "less" : "more"} cost`;
  const unsure = saving.low < cost && cost < saving.high;
  const isKnown = summary.algorithms[saving.algorithm].known;
  const saved = gain(isKnown || unsure ? saving.fixed_cost : cost < saving.low ? saving.low : saving.high);
  const totals = [
    [userText(saving.algorithm), saving.fixed_cost, colourOf(saving.algorithm)],
    ["selection", cost, "--ink"],
  ];
  const byRules = advice.rules.reduce((sum, rule) => sum + rule.share * rule.cost * saving.episodes, 0);
  if (saving.exact) totals.push(["oracle", saving.oracle_cost, "--other"]);
  else if (advice.rules.length > 1) totals.push(["the rules", byRules, "--other"]);
  const longest = Math.max(...totals.map(([, total]) => Math.abs(total))) || 1;
  const bars = totals.map(([name, total, colour]) => [
    span("", name),
    coloured(span("track", barSegment("", 0, Math.abs(total) / longest)), colour),
    span("number", amount(total, unit, 1e12)),
  ]);
  const same = Math.abs(saving.fixed_cost - cost) <= 5e-4 * Math.abs(cost);
  const fixed = summary.algorithms[saving.algorithm];
  const [headline, lead] =
    same ? ["Nothing", "It cost the same as"]
    : unsure && !isKnown ? ["Not known", "Too little is known of"]
    : [[!isKnown && "At least ", much(saved)], relative && saved < -9 ? "of" : "than"];
  const excesses = saving.excesses.map((excess, i) => [
    i > 0 && "; ", excess.cause, excess.algorithm !== null && [" ", userText(excess.algorithm)],
    ` (${amount(excess.cost, unit)})`]);
  fill(byId("saving"),
    element("p", "",
      span(`headline ${same || unsure ? "" : saved > 0 ? "good" : "warning"}`, headline),
      span("tag faint", saving.exact ? "exact" : "estimate"),
      element("br"), `${lead} the ${summary.undecided ? "likeliest " : ""}best fixed algorithm, `, algorithm(saving.algorithm),
      unsure && isKnown && !same ? ". That is within the margin of error." : "."),
    element("div", "bars", isKnown && bars),
    note(`${inUnit(`Total cost of ${counted(saving.episodes, "episode")}`, unit)}. `,
      !same && excesses.length > 0 && ["Selection lost most on ", excesses, ". "],
      (summary.unsolved > 0 || fixed.runs > fixed.solved) &&
        `On both sides, an unsolved instance counts as ${amount(saving.unsolved_cost, unit)}. `,
      saving.exact
        ? "The trace records every algorithm on every instance."
        : ["The fixed algorithm's is estimated from its runs on similar instances: plausibly ",
          `${amount(saving.low, unit, 1e12)} to ${amount(saving.high, unit, 1e12)}.`]));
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
