import json
import re
import socket
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest
from processes import Commands
from prometheus_client.parser import text_string_to_metric_families
from stores import HOSTILE, crossover

SECRET = {"YIELORY_SECRET": "a secret that is long enough"}


def dashboard_of(cia):
    return cia.expect(r"\Alistening on \S+\ndashboard at (http://\S+)/\?token=(\w+)\n").groups()


def fetch(url, method="GET", **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, headers=headers, method=method)) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with Commands(folder) as commands:
        cia = commands.cia(env={"XDG_STATE_HOME": str(folder), "YIELORY_SECRET": ""})
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("YIELORY_SECRET", raising=False)
            crossover(cia.address, 100)
            crossover(cia.address, 10, text=f'"\n{HOSTILE}')
        yield dashboard_of(cia)


@pytest.mark.parametrize("path", ["/", "/data", "/metrics", "/other"])
def test_nothing_is_served_without_the_token(site, path):
    root, token = site
    for query in ("", "?token=", f"?token={token[:-1]}", "?token=%C3%A9%FF"):
        status, text = fetch(root + path + query)
        assert status == 403 and token not in text
    assert fetch(f"{root}{path}?token={token}")[0] == (404 if path == "/other" else 200)


def test_it_is_read_only_and_on_loopback(site):
    root, token = site
    assert root.startswith("http://127.0.0.1:")
    for method in ("POST", "PUT", "DELETE"):
        assert fetch(f"{root}/data?token={token}", method)[0] == 405


def test_only_the_timelines_asked_for_are_sent(site):
    root, token = site
    data = json.loads(fetch(f"{root}/data?token={token}&task=job&island=one&island=nobody")[1])
    assert len(data["tasks"]) == 2 and list(data["picture"]["timelines"]) == ["one"]
    data = json.loads(fetch(f"{root}/data?token={token}&island=nobody")[1])
    assert data["picture"]["timelines"] == {}


def test_prometheus_reads_the_metrics(site):
    root, token = site
    status, text = fetch(f"{root}/metrics", Authorization=f"Bearer {token}")
    values = {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert status == 200 and values["yielory_episodes_total", "job"] == 100
    assert values["yielory_episodes_total", f'job"\n{HOSTILE}'] == 10
    assert values["yielory_islands", "finished", "job"] == 1
    assert values["yielory_island_yielons", "one", "job"] == 50
    failures = [
        values["yielory_algorithm_runs_total", a, "failed", "job"] for a in ("small", "large")
    ]
    assert sum(failures) == 1


def test_the_address_outlives_a_restart_and_keeps_the_secret(commands):
    addresses = []
    for _ in range(2):
        cia = commands.cia(env=SECRET)
        addresses.append(dashboard_of(cia))
        assert fetch("{}/data?token={}".format(*addresses[-1]))[0] == 200
        cia.process.terminate()
        assert cia.wait() == 0 and cia.stderr == ""
    assert addresses[0] == addresses[1] and SECRET["YIELORY_SECRET"] not in cia.stdout


def test_the_web_stack_is_loaded_only_on_the_first_request(commands):
    cia = commands.cia(env={"PYTHONPROFILEIMPORTTIME": "1"})
    address = dashboard_of(cia)
    crossover(cia.address, 5)
    assert not re.search("waitress|prometheus", cia.stderr)
    fetch("{}/metrics?token={}".format(*address))
    assert "waitress" in cia.stderr


def test_no_dashboard_opens_no_second_port(commands):
    cia = commands.cia("--no-dashboard")
    crossover(cia.address, 5)
    ports = [c for c in psutil.Process(cia.pid).net_connections() if c.status == "LISTEN"]
    assert len(ports) == 1 and "dashboard" not in cia.stdout


def test_a_taken_port_is_one_clear_message(commands):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        bind = f"--dashboard-bind=127.0.0.1:{taken.getsockname()[1]}"
        ended = commands.run("cia", "--bind=127.0.0.1:0", bind, status=1)
    assert ended.stderr.count("\n") == 1 and "already in use" in ended.stderr
    assert not Path(commands.folder, "runs").exists()
