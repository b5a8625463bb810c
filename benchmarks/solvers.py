"""`yielory run` beside each solver alone under GNU parallel, and beside racing them all.

    python benchmarks/solvers.py [sat] [smt] [mip] [--seeds 3]

It needs Debian's parallel, cadical, minisat, cryptominisat, clasp, z3, cvc5, coinor-cbc and
glpk-utils. CPU time is that of all processes, from start to finish. Each seed has the same
instances under other meaningless names, and lists the solvers in another order.
"""

import argparse
import csv
import ctypes
import json
import os
import re
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import tomli_w
from support import solver_instances

ISLANDS = 2
_SET_CHILD_SUBREAPER = 36


class Job(NamedTuple):
    families: dict[str, solver_instances.Family]
    count: int
    suffix: str
    timeout: int
    solvers: dict[str, dict[str, str]]  # as in a TOML task
    statuses: tuple[int, ...] = (0,)

    @property
    def optimises(self) -> bool:
        return all("cost" in solver for solver in self.solvers.values())


def commands(**given: str) -> dict[str, dict[str, str]]:
    return {name: {"command": command} for name, command in given.items()}


SAT_SOLVERS = commands(
    cadical="cadical -q {}",
    minisat="minisat -verb=0 {}",
    cryptominisat="cryptominisat5 --verb 0 {}",
    clasp="clasp -q {}",
)
MIP_SOLVERS = {
    "cbc": {
        "command": "cbc {} timeMode elapsed sec {limit} solve solu {answer}",
        "cost": r"^(?:Optimal|Stopped on time) - objective value (\S+)",
    },
    "glpk": {
        "command": "glpsol --fpump --tmlim {limit} --lp {} -o {answer}",
        "cost": r"^Status: +INTEGER (?:NON-)?OPTIMAL\nObjective: +\S+ = (\S+)",
    },
}
JOBS = {
    "sat": Job(solver_instances.SAT, 300, ".cnf", 2, SAT_SOLVERS, (10, 20, 30)),
    "smt": Job(solver_instances.SMT, 160, ".smt2", 2, commands(z3="z3 {}", cvc5="cvc5 {}")),
    "mip": Job(solver_instances.MIP, 100, ".lp", 1, MIP_SOLVERS),
}


class Outcome(NamedTuple):
    cpu: float
    results: np.ndarray  # by instance: the seconds or the objective, and NaN if unsolved


def cpu_seconds() -> float:
    """Of this process's descendants, once the orphans among them have ended too."""
    with suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def write_instances(texts: list[str], job: Job, folder: Path, rng: Random) -> list[Path]:
    folder.mkdir()
    files = [folder / f"{rng.getrandbits(48):012x}{job.suffix}" for _ in texts]
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
    return files


def filled(job: Job, name: str, answer: str) -> str:
    command = job.solvers[name]["command"].replace("{limit}", str(job.timeout))
    return command.replace("{answer}", answer) if job.optimises else f"{command} > {answer}"


def result(job: Job, name: str, answer: Path, status: int, seconds: float) -> float:
    text = answer.read_text() if answer.exists() else ""
    answer.unlink(missing_ok=True)
    if job.optimises:
        found = re.search(job.solvers[name]["cost"], text, re.MULTILINE)
        return float(found[1]) if found else np.nan
    return seconds if status in job.statuses and "unknown" not in text else np.nan


def alone(job: Job, name: str, files: list[Path]) -> Outcome:
    before, log = cpu_seconds(), files[0].parents[1] / f"{name}.log"
    command = ("" if job.optimises else f"timeout {job.timeout} ") + filled(job, name, "{}.answer")
    subprocess.run(
        ["parallel", "--will-cite", f"-j{ISLANDS}", "--joblog", log, command, ":::", *files],
        capture_output=True,
        check=False,
    )
    cpu, results = cpu_seconds() - before, np.empty(len(files))
    for row in csv.DictReader(log.read_text().splitlines(), delimiter="\t"):
        answer = Path(f"{files[(place := int(row['Seq']) - 1)]}.answer")
        results[place] = result(job, name, answer, int(row["Exitval"]), float(row["JobRuntime"]))
    return Outcome(cpu, results)


def race(job: Job, file: Path) -> float:
    """All at once, until the first answer. Optimisers all run to their limit."""
    started, running, best = time.perf_counter(), {}, np.nan
    for name in job.solvers:
        command = filled(job, name, f"{file}.{name}").replace("{}", shlex.quote(str(file)))
        # A limit of CPU time, since there may be fewer cores than solvers.
        limit = "" if job.optimises else f"ulimit -c 0; ulimit -t {job.timeout}; "
        process = subprocess.Popen(f"{limit}exec {command}", shell=True, stdout=subprocess.DEVNULL)
        running[process.pid] = name, process
    while running:
        name, process = running.pop(os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT).si_pid)
        status, seconds = process.wait(), time.perf_counter() - started
        best = np.fmin(best, result(job, name, Path(f"{file}.{name}"), status, seconds))
        if not (job.optimises or np.isnan(best)):
            for pid in running:
                os.kill(pid, signal.SIGKILL)
    return best


def racing(job: Job, files: list[Path]) -> Outcome:
    before, results = cpu_seconds(), np.array([race(job, file) for file in files])
    return Outcome(cpu_seconds() - before, results)


def selected(job: Job, texts: list[str], folder: Path, seed: int) -> Outcome:
    rng, out = Random(seed), folder / f"out-{seed}"
    files = write_instances(texts, job, folder / f"in-{seed}", rng)
    solvers = dict(rng.sample(list(job.solvers.items()), len(job.solvers)))
    task = {"files": f"in-{seed}", "timeout": job.timeout, "algorithms": solvers}
    (path := folder / f"task-{seed}.toml").write_text(tomli_w.dumps(task))
    command = [sys.executable, "-m", "yielory.scripts.cli", "up", path, "--out", out, "--json"]
    before = cpu_seconds()
    done = subprocess.run([*command, f"--islands={ISLANDS}"], capture_output=True, check=False)
    if done.returncode not in (0, 3):
        sys.exit(done.stderr.decode())
    cpu, summary = cpu_seconds() - before, json.loads(done.stdout)
    assert summary["episodes"] == len(files)
    with (out / "results.csv").open() as table:
        rows = {Path(row["instance"]).name: row for row in csv.DictReader(table)}
    return Outcome(cpu, np.array([float(rows[file.name]["cost"] or "nan") for file in files]))


def report(job: Job, folder: Path, seeds: int) -> None:
    rng, families = Random(0), list(job.families.values())
    texts = [families[number % len(families)](rng) for number in range(job.count)]
    files = write_instances(texts, job, folder / "in", rng)
    singles = {f"Always {name}": alone(job, name, files) for name in job.solvers}
    rows = singles | {"Racing all": racing(job, files)}
    rows |= {f"Yielory, seed {seed}": selected(job, texts, folder, seed) for seed in range(seeds)}
    least = np.fmin.reduce([outcome.results for outcome in rows.values()])
    best = min(outcome.cpu for outcome in singles.values())
    last = "Mean gap" if job.optimises else "CPU time / best solver's"
    print(f"\n| {job.count} {job.suffix} files, {job.timeout} s | CPU, s | Solved | {last} |")
    print("|---|---:|---:|---:|")
    for title, (cpu, results) in rows.items():
        gap = np.nan_to_num(results / least - 1, nan=1.0).mean()  # no answer counts as 100%
        figure = f"{gap:.2%}" if job.optimises else f"{cpu / best:.2f}"
        print(f"| {title} | {cpu:.0f} | {np.isfinite(results).sum()} | {figure} |")
    if not job.optimises:
        times = np.nan_to_num([outcome.results for outcome in singles.values()], nan=job.timeout)
        ratio = times.min(axis=0).sum() / times.sum(axis=1).min()
        print(f"\nThe oracle takes {ratio:.2f} of the best solver's time.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"no job is called {min(unknown)}")
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that orphans are counted
    for name in options.jobs or JOBS:
        with tempfile.TemporaryDirectory() as folder:
            report(JOBS[name], Path(folder), options.seeds)


if __name__ == "__main__":
    main()
