"""The report and the dashboard, in a real browser."""

import csv
import re
import shutil
import signal

import msgspec
import numpy as np
import psutil
import pytest
from batches import batch, hello
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright
from stores import HOSTILE, crossover, serving, teach

from yielory import Selector
from yielory.cia.serving.dashboard.page import build_report
from yielory.protocol.client import CIAClient
from yielory.protocol.messages import Ack, Batch, Lost, Notice, RunEnd, Status, TaskInfo
from yielory.protocol.runs import FAILED, OK
from yielory.protocol.security import Secret
from yielory.scripts.shipping.state_report import build_state_report

expect.set_options(timeout=60_000)

PHONE = {"width": 390, "height": 844}
LINES, TICKS, BAND = 2.5, 0.8, 0.25  # heights on a timeline, in units of its lowest strip
# The words and numbers that lie on two lines, and what is cut off.
UNREADABLE = """() => {
  const found = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, range = document.createRange();
    if (!node.parentElement.checkVisibility()) continue;
    for (const word of node.data.matchAll(/[\\w,.]+/g)) {
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      if (word[0].length < 20 && range.getClientRects().length > 1) found.push(word[0]);
    }
  }
  for (const box of document.querySelectorAll("html, .scroll, td, td *, .caption")) {
    const clips = box.matches("html") || getComputedStyle(box).overflow !== "visible";
    const isCut = box.scrollWidth > box.clientWidth + 1 || box.scrollHeight > box.clientHeight + 1;
    if (clips && (box.matches("html") ? box.scrollWidth > innerWidth : isCut)) {
      found.push(`cut: ${box.tagName} ${box.id}`);
    }
  }
  return found;
}"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.skip("needs Chromium: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page that must raise no error, open no dialog and ask no other site for anything."""
    page, errors, requests = browser.new_page(viewport={"width": 1280, "height": 1400}), [], []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("dialog", lambda dialog: errors.append(dialog.message))
    page.on("console", lambda line: "net::ERR" in line.text or errors.append(line.text))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    home = page.url.partition("?")[0]
    page.close()
    assert errors == []
    assert [url for url in requests if not url.startswith((home, "data:"))] == []


def show_report(page, folder):
    (folder / "report.html").write_bytes(build_report(folder))
    page.goto((folder / "report.html").as_uri())


def charts(page):
    return page.locator(".island .scatterlayer:has(path.js-line)").locator(
        "xpath=ancestor::*[@class='island']"
    )


def point_at(page, episode, height=LINES):
    """On the first island's timeline."""
    plot = page.locator(".island .plot").first
    plot.scroll_into_view_if_needed()
    low, high = plot.evaluate("plot => plot.layout.xaxis.range")
    box = plot.locator(".nsewdrag[data-subplot=xy3]").bounding_box()
    across = (episode - low) / (high - low)
    page.mouse.move(box["x"] + across * box["width"], box["y"] + (1 - height) * box["height"])


def cells(page, part):
    rows = page.locator(f"#{part} tbody tr:visible").all()
    return [row.locator("td").all_text_contents() for row in rows]


def test_the_report_opens_with_the_answer_and_has_every_view(commands, page):
    with serving(commands.folder / "run") as address:
        crossover(address, 400, "one")
        crossover(address, 400, "two")
        crossover(address, 20, task="other")
        # While the CIA is still running.
        commands.run("report", "run", "--csv", "episodes.csv")
    with (commands.folder / "episodes.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 820
    page.goto((commands.folder / "run" / "report.html").as_uri())

    expect(page.locator("section").first.locator("tbody tr")).to_contain_text(
        [re.compile(r"size\s<\s100small"), re.compile(r"size\s≥\s100large")]
    )
    expect(page.locator("#saving")).to_contain_text(re.compile(r"[34]\d% less costestimate"))
    expect(page.locator("#leaderboard tbody tr")).to_contain_text([" to ", " to "])
    expect(page.locator("#failures")).to_contain_text("2out of memory")
    expect(page.locator("#events")).to_contain_text("suits its size")
    expect(page.locator("#map .point").nth(300)).to_be_attached()
    expect(charts(page)).to_have_count(2)
    assert page.evaluate(UNREADABLE) == []
    point_at(page, 200)
    expect(page.locator(".caption").first).to_contain_text(re.compile("Episode 20.: .* 50 yielons"))

    line = page.locator(".island path.js-line").last
    light = line.evaluate("line => line.style.stroke")
    page.emulate_media(color_scheme="dark")
    expect(line).not_to_have_css("stroke", light)
    page.select_option("#task", "other")
    expect(page.locator("#totals")).to_contain_text("Episodes20")
    expect(charts(page)).to_have_count(1)


def test_a_trace_shows_its_exact_saving(commands, page):
    rows = "".join(f"{n},{1 + 9 * (n >= 50)},{10 - 9 * (n >= 50)}\n" for n in range(80))
    (commands.folder / "trace.csv").write_text(f"n,left,right\n{rows}")
    arguments = ["trace.csv", "--features=n", "--policy=paper", "--islands=1"]
    summary = commands.json("up", *arguments)
    # With no folder named, it is the latest run's.
    report = commands.run("report").stdout.split()[-1]
    page.goto(f"file://{report}")
    expect(page.locator("#saving .tag")).to_have_text("exact")
    expect(page.locator("#saving .bars")).to_have_text(
        re.compile(rf"left350\D*selection{summary['cost']:.0f}\D*oracle80\D*")
    )


def test_hostile_names_stay_text(tmp_path, page):
    with serving(tmp_path) as address:
        crossover(address, text=HOSTILE)
    show_report(page, tmp_path)
    expect(charts(page)).to_have_count(1)
    point_at(page, 200, BAND)
    expect(page.locator(".caption")).to_contain_text(re.compile("→.* at episode .*onerror"))
    for part in ("title", "rules", "saving", "leaderboard", "across-name", "failures", "events"):
        expect(page.locator(f"#{part}")).to_contain_text("</script><img src=x")
    assert page.locator("img, a").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def test_odd_runs_make_a_page_too(tmp_path, page):
    with serving(tmp_path) as address, CIAClient(address, None, timeout=30) as client:
        show_report(page, tmp_path)
        expect(page.get_by_text("No island has joined yet")).to_be_visible()
        for request in (
            hello("idle", task="silent"),
            hello("__proto__", task="odd", repertoire=("constructor", "7", "never")),
            batch(1, ["constructor", "7", "7"], [-2.0, 0.0, -1e30], island="__proto__"),
        ):
            client.request(request, Ack)
    show_report(page, tmp_path)
    expect(page.locator("#rules")).to_have_text("There is no episode yet.")
    page.select_option("#task", "odd")
    expect(charts(page)).to_have_count(1)
    expect(page.locator("#rules")).to_contain_text("1 algorithm has not run yet")
    assert not re.search("NaN|undefined|null|Infinity", page.locator("main").inner_text())


def test_the_dashboard_follows_two_hundred_islands_and_a_restart(commands, page):
    secret = {"YIELORY_SECRET": "a secret that is long enough"}
    cia = commands.cia(env=secret)
    page.goto(cia.expect(r"dashboard at (\S+)\n")[1])
    expect(page.get_by_text("No island has joined yet")).to_be_visible()
    with CIAClient(cia.address, Secret(secret["YIELORY_SECRET"]), timeout=30) as client:
        for number in range(1, 201):
            client.request(hello(f"i{number}"), Ack)
            client.request(batch(1, list("aab"), [1, 1, 2], island=f"i{number}"), Ack)
        expect(page.locator("#totals")).to_contain_text("Episodes600")
        expect(charts(page)).to_have_count(8)
        page.fill("#find", "i177")
        expect(charts(page)).to_have_text([re.compile("i177.*3 episodes")])

        cia.process.kill()
        expect(page.locator("#status")).to_contain_text("not answering")
        commands.cia(bind=cia.address, env=secret)
        client.request(batch(2, ["a"] * 50, [1] * 50, island="i177"), Ack)
    expect(page.locator("#status")).to_have_text("Live")
    expect(charts(page)).to_have_text([re.compile("i177.*53 episodes")])
    expect(page.locator(".island .xtick").last).to_have_text("50")


def test_the_report_on_a_state_shows_only_what_it_holds(commands, page):
    def draw(rng):
        return {"n": 10 ** rng.uniform(0, 4), HOSTILE: 10 ** rng.uniform(0, 4)}

    def costs(features):
        return {HOSTILE: features["n"] * features[HOSTILE], "steady": 5000}

    for policy in ("adaptive", "greedy"):
        state = commands.folder / policy
        with Selector([HOSTILE, "steady"], state=state, policy=policy, seed=0) as selector:
            teach(selector, draw, costs, 400)
    commands.run("report", "adaptive")
    page.goto((commands.folder / "adaptive.html").as_uri())
    expect(page.locator("#rules tbody tr").first).to_contain_text(re.compile(r"\u00d7\sn\s<"))
    expect(page.locator("#leaderboard tbody tr")).to_contain_text(["steady", "onerror"])
    expect(page.locator("#map .point").nth(20)).to_be_attached()
    expect(page.locator("h2:visible")).to_have_text(
        ["Which algorithm to use when", "Leaderboard", "Who wins where"]
    )
    (commands.folder / "adaptive.html").write_bytes(build_state_report(commands.folder / "greedy"))
    page.reload()
    expect(page.locator("#rules")).to_contain_text("does not show which algorithm is best")


def test_each_tick_and_each_stretch_of_the_band_tells_of_its_own_switch(tmp_path, page):
    # The run is long enough that a point stands for 16 episodes.
    starts = {1003: "b", 1060: "c", 2501: "a", 2502: "c", 4007: "b"}
    chosen, reasons = np.full(5000, "a"), np.zeros(5000, int)
    for number, (episode, name) in enumerate(starts.items()):
        chosen[episode - 1 :], reasons[episode - 1 :] = name, number
    sent = batch(1, chosen, 1.0).runs
    (rows := sent.rows.copy())["reason"] = reasons
    texts = tuple(f"reason of {episode}" for episode in starts)
    sent = msgspec.structs.replace(sent, reasons=texts, packed_rows=rows.tobytes())
    with serving(tmp_path) as address, CIAClient(address, None, timeout=30) as client:
        client.request(hello(repertoire=("a", "b", "c")), Ack)
        client.request(Batch("one-stream", 1, 0.0, sent), Ack)
        client.request(Lost("job", "one", "an earlier process was killed", pid=1), Status)
        client.request(RunEnd("job", "failed", "the disk is full"), Status)
    show_report(page, tmp_path)
    expect(charts(page)).to_have_count(1)
    expect(page.locator(".island")).to_contain_text(re.compile("last heard at.*started again"))
    expect(page.locator("#status")).to_have_text("Failed")
    expect(page.locator("#end")).to_contain_text("the disk is full")

    def check(episode, height, change, switch):
        point_at(page, episode, height)
        text = rf"{change} at episode {switch:,}, \d\d:\d\d:\d\d: reason of {switch}"
        assert re.fullmatch(text, page.locator(".caption").inner_text())

    check(1003, TICKS, "a → b", 1003)
    check(1060, TICKS, "b → c", 1060)
    check(1045, BAND, "a → b", 1003)
    check(2450, BAND, "b → c", 1060)
    check(3000, BAND, "a → c", 2502)
    point_at(page, 900, BAND)
    expect(page.locator(".caption")).to_have_text("a was the first choice.")
    page.set_viewport_size(PHONE)
    page.wait_for_function("() => document.querySelector('.island .plot')?.layout?.width < 390")
    check(4007, TICKS, "c → b", 4007)


def test_a_crowded_report_is_readable_on_a_desktop_and_a_phone(tmp_path, page):
    names = [f"cadical --config=competition --seed={number}" for number in range(30)]
    rng = np.random.default_rng(0)
    n, chosen = rng.uniform(0, 1000, 3000), rng.integers(30, size=3000)
    # The winners are the last listed, and no more often chosen than the others.
    costs = np.where(chosen == 27 + n // 334, 1000, 123_456.0)
    outcomes = np.where(chosen == 1, FAILED, OK)
    sent = batch(1, np.array(names)[chosen], costs, features=n, outcomes=outcomes)
    notices = tuple(Notice("failure", names[1], f"it cannot {'re' * i}start") for i in range(9))
    with serving(tmp_path) as address:
        with Selector(names, policy="greedy", cia=address, task="job", handover=False) as selector:
            for number in range(487):
                cause = f"ValueError: the matrix in row {number} is singular, or nearly so"
                selector.tell(selector.ask(), 1.0, failed=True, cause=cause)
        with CIAClient(address, None, timeout=30) as client:
            client.request(hello(task="wide", repertoire=tuple(names)), Ack)
            client.request(msgspec.structs.replace(sent, notices=notices), Ack)
    show_report(page, tmp_path)
    expect(page.locator("#failures-note")).to_contain_text("Of 487 attempts, 487 failed")
    if page.locator("#failures button").count():
        page.click("#failures button")
    failures = cells(page, "failures")
    assert sum(int(row[1]) for row in failures) == 487
    assert len({row[0] for row in failures}) == len(failures)
    assert failures[0][2].startswith("ValueError: the matrix in row … is singular")

    page.select_option("#task", "wide")
    expect(page.locator("#map .point").nth(100)).to_be_attached()
    assert len(cells(page, "leaderboard")) == 30
    looks = page.locator("#leaderboard .algorithm").evaluate_all(
        "names => names.map((name) => getComputedStyle(name, '::before').backgroundColor)"
    )
    assert len(set(looks)) == 30
    assert sum(int(row[1]) for row in cells(page, "failures")) == (chosen == 1).sum()
    assert page.evaluate(UNREADABLE) == []
    page.set_viewport_size(PHONE)
    page.wait_for_function("() => document.querySelector('#map').layout.width < 390")
    assert page.evaluate(UNREADABLE) == []
    assert page.locator("#failures td.prose").first.bounding_box()["width"] > 300


def test_the_report_names_the_files_that_are_unsolved_now(commands, page):
    (commands.folder / "in").mkdir()
    for name in ("good", "corrupt", "=hanging"):
        (commands.folder / "in" / name).write_text(name)
    script = "test -e mended || case $(cat $0) in c*) echo bad header >&2; exit 1;; esac"
    script += "; test $(cat $0) != =hanging || sleep 60; echo done"
    run = ["run", f"--algo=check=sh -c '{script}' {{}}", "--timeout=1", "--islands=1", "--out=out"]
    commands.run(*run, "--no-dashboard", "in", status=3)
    results = commands.folder / "out" / "results.csv"
    results.write_text(results.read_text().replace(",", ";"))  # as a spreadsheet may save it
    page.set_viewport_size(PHONE)
    show_report(page, commands.folder / "out")
    expect(page.locator("#totals")).to_contain_text("Unsolved2")
    causes = dict(cells(page, "unsolved"))
    assert "bad header" in causes["in/corrupt"] and "after 1 s" in causes["in/=hanging"]
    assert page.evaluate(UNREADABLE) == []

    (commands.folder / "mended").touch()
    commands.run(*run, "--no-dashboard", "--retry-unsolved", "in", status=3)
    show_report(page, commands.folder / "out")
    expect(page.locator("#totals")).to_contain_text("Unsolved1")
    assert [name for name, _ in cells(page, "unsolved")] == ["in/=hanging"]


TASK = """
import os, time
from yielory import Task

def nap(number):
    time.sleep(0 if os.path.exists("enough") else 0.5)

task = Task({"a": nap, "b": nap}, range(1000))
"""


def test_the_dashboard_shows_a_frozen_cia_a_killed_island_and_the_end(commands, page):
    (commands.folder / "job.py").write_text(TASK)
    up = commands.start("up", "job.py", "--islands=2", "--out=run")
    page.set_viewport_size(PHONE)
    page.goto(up.expect(r"Dashboard at (\S+)\n")[1])
    expect(page.locator("#totals")).to_contain_text("2 of 2")
    (cia,) = (child for child in psutil.Process(up.pid).children() if "cia" in child.cmdline())
    cia.suspend()
    try:
        expect(page.locator("#status")).to_contain_text("Stale", timeout=9000)
        expect(page.locator("#totals")).not_to_contain_text("running")
    finally:
        cia.resume()
    expect(page.locator("#status")).to_have_text("Live")

    victim = psutil.Process(int(up.expect(r"island-2 +joined.* pid (\d+)")[1]))
    victim.send_signal(signal.SIGKILL)
    up.expect("island-2 +lost +killed by SIGKILL")
    death = re.compile(r"island-2lost.*Lost on .* at \d\d:\d\d:\d\d: killed by SIGKILL")
    report = commands.folder / "meanwhile.html"
    report.write_bytes(build_report(commands.folder / "run"))
    expect(page.locator(".island").first).to_contain_text(death)
    page.select_option("#events-of", "island-2")
    assert {row[1] for row in cells(page, "events")} == {"island-2"}
    page.select_option("#kind", "lost")
    expect(page.locator("#events tbody tr")).to_have_text([re.compile("killed by SIGKILL")])

    # A tab in the background does not poll, and must get the end all the same.
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    (commands.folder / "enough").touch()
    assert up.wait() == 0
    expect(page.locator("#status")).to_have_text("Finished")
    expect(page.locator("#totals")).to_contain_text("Episodes1,000From first")
    expect(page.locator("#end")).to_contain_text(str(commands.folder / "run"))
    expect(page.locator(".island").first).to_contain_text(death)
    assert "running" not in page.locator("main").inner_text()
    assert page.evaluate(UNREADABLE) == []

    other = page.context.browser.new_page()
    other.goto(report.as_uri())
    expect(other.locator(".island").first).to_contain_text(death)
    other.close()


def test_the_report_says_only_what_the_runs_show(tmp_path, page):
    def show(name, sent, unit=""):
        with serving(tmp_path / name) as address, CIAClient(address, None, timeout=30) as client:
            for request in (hello(task=TaskInfo("job", unit=unit)), sent):
                client.request(request, Ack)
        (tmp_path / "report.html").write_bytes(build_report(tmp_path / name))
        page.goto((tmp_path / "report.html").as_uri())
        return page.locator("#saving")

    expect(show("one", batch(1, ["a"], [1]))).to_contain_text("Too soon to tell")
    failed = batch(1, list("ab") * 20, [0.01] * 40, outcomes=FAILED)
    expect(show("failed", failed)).to_contain_text("Nothing was solved")
    expect(page.locator(".good")).to_have_count(0)
    saving = show("scores", batch(1, list("ab") * 50, [-3, -1] * 50), unit="points")
    expect(saving).to_contain_text(re.compile(r"\d points more.*lost most on .* choices of b"))

    noise = np.random.default_rng(0).lognormal(0, 0.5, 90)
    show("noise", batch(1, [f"a{n % 30}" for n in range(90)], noise))
    expect(page.locator("#rules")).to_contain_text("Unproven.")
    assert page.evaluate(UNREADABLE) == []

    sent = batch(
        1, list("aabb" + "ab" * 3) * 20, [1, 3, 3, 1, *[1] * 6] * 20, features=[1, 0] * 100
    )
    show("kinds", replace(sent, runs=replace(sent.runs, feature_names=("folder=x",))))
    expect(page.locator("#rules tbody tr")).to_contain_text(["folder is not xb", "folder is xa"])
    expect(page.locator("#leaderboard tbody tr")).to_contain_text(["undecided", "undecided"])
