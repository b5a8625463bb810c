"""The report and the dashboard, in a real browser."""

import csv
import re
import shutil

import pytest
from batches import batch, hello
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright
from stores import HOSTILE, crossover, serving, teach

from yielory import Selector
from yielory.cia.serving.dashboard.page import build_report
from yielory.protocol.client import CIAClient
from yielory.protocol.messages import Ack, TaskInfo
from yielory.protocol.runs import FAILED
from yielory.protocol.security import Secret
from yielory.scripts.shipping.state_report import build_state_report

expect.set_options(timeout=60_000)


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


def point_at(page, island, across):
    area = page.locator(".island .plot").nth(island)
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    page.mouse.move(box["x"] + across * box["width"], box["y"] + 40)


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
    point_at(page, 0, 0.5)
    expect(page.locator(".caption").first).to_contain_text(
        re.compile(r"Episode \d+: .* 50 yielons. Switched to \w+: suits its size")
    )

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
    point_at(page, 0, 0.5)
    expect(page.locator(".caption")).to_contain_text("Switched to")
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

    sent = batch(
        1, list("aabb" + "ab" * 3) * 20, [1, 3, 3, 1, *[1] * 6] * 20, features=[1, 0] * 100
    )
    show("kinds", replace(sent, runs=replace(sent.runs, feature_names=("folder=x",))))
    expect(page.locator("#rules tbody tr")).to_contain_text(["folder is not xb", "folder is xa"])
    expect(page.locator("#leaderboard tbody tr")).to_contain_text(["undecided", "undecided"])
