"""Tables of results, as people and programs write them."""

import math
import re
import shlex

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from yielory.islands.tasks.traces.trace import trace_behind
from yielory.protocol.errors import InputError
from yielory.protocol.runs import FAILED, TIMED_OUT
from yielory.scripts.commands.audit import command
from yielory.scripts.commands.options import pop_source


def load(folder, text, options="", **writing):
    """The task, with options as they are typed."""
    path = folder / "runs.csv"
    path.write_text(text, **({"encoding": "utf-8"} | writing))
    given = command.make_context("audit", [str(path), *shlex.split(options)]).params
    return pop_source(str(path), given).load()


def read(folder, text, options=""):
    return trace_behind(load(folder, text, options))


NAMED = "--instance k --algorithm w --value t --status e"
WIDE = "name,n,fast,sûr\na,10,0.5,1234.5\nb,,timeout,2\nc,30,0.25,\n"
LONG = """\
instance,n,solver,time_ms,status
a,10,fast,500,ok
a,10,sûr,1234500,ok
b,,fast,,timeout
b,,sûr,2000,ok
c,30,fast,100,ok
c,30,fast,400,ok
"""


@pytest.mark.parametrize("text", [WIDE, LONG], ids=["wide", "long"])
@pytest.mark.parametrize(
    "change",
    [
        str,
        str.upper,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", ";").replace("1234.5", "1.234,5").replace("0.", "0,"),
        lambda text: text.replace("1234.5", '"1,234.5"'),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , "),
        lambda text: "Runs of May,,,\nby: someone, somewhere\n\n" + text,
        lambda text: text.replace("\n", "\n,,,\n\n"),
        lambda text: text.replace("\n", ",,\n"),
        lambda text: "Details,,,Times\n" + text,
        lambda text: "sep=,\n# " + text.replace("\nc", "\n# a remark\nc"),
        lambda text: text + "Total,40,0.75,1236.5\nExported on Monday\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text, change):
    trace = read(tmp_path, change(text), "--features n --timeout 2000")
    assert [name.lower() for name in (*trace.instances, *trace.algorithms)] == [
        *"abc",
        "fast",
        "sûr",
    ]
    np.testing.assert_allclose(trace.costs, [[0.5, 1234.5], [20000, 2], [0.25, 20000]])
    np.testing.assert_equal(trace.features, [[10], [np.nan], [30]])


def test_rows_keep_their_order_and_a_failure_with_no_time_takes_the_cutoff(tmp_path):
    task = load(tmp_path, WIDE.replace("timeout", "FAILED"), "--features N --timeout 2000")
    assert [task.identify(row)[0] for row in task.instances] == ["a", "b", "c"]
    runs = [task.algorithms["fast"].run("fast", (1,), {}, limit) for limit in (2000, 5)]
    assert [(run.outcome, run.seconds) for run in runs] == [(FAILED, 2000), (TIMED_OUT, 5)]
    assert task.features(0) == {"n": 10}
    assert math.isnan(task.features(1)["n"])


@pytest.mark.parametrize(
    ("text", "options", "costs", "unit", "cutoff"),
    [
        (",a,index\n0,1,2.5\n1,3,4.5\n", "", [[1, 2.5], [3, 4.5]], "", None),
        ("a (ms),b [s]\n500,2\n", "", [[0.5, 2]], "s", None),
        ("a,b\n(ms),(ms)\n500,2000\n", "", [[0.5, 2]], "s", None),
        ("id,run,a,b\nx,1,1,2\nx,2,3,4\n", "", [[2, 3]], "", None),
        ("a,b\n-3,2\n", "", [[-3, 2]], "cost", None),
        ("n,algo,cost\n1,a,5\n1,b,6\n", "--features n", [[5, 6]], "cost", None),
        ("id,algo,score\nx,a,5\nx,b,6\n", "", [[-5, -6]], "negated score", None),
        ("id,algo,time,status\nx,a,5,ok\nx,b,60,timeout\n", "", [[5, 600]], "", 60),
        ("a,b\n500,2000\n", "--unit ms", [[0.5, 2]], "s", None),
        ("a,b\n-1,2\n", "--unit points", [[-1, 2]], "points", None),
        ("a,b\n1,2\n", "--maximise", [[-1, -2]], "negated score", None),
        ("a (MB/s),b (MB/s)\n1,2\n", "", [[-1, -2]], "negated score", None),
        ("id,algo,ops/s\nx,a,5\nx,b,6\n", "", [[-5, -6]], "negated ops/s", None),
        ("id,algo,score,unit\nx,a,5,ms/op\nx,b,500,ms/op\n", "", [[0.005, 0.5]], "s", None),
        ("id,algo,wall time,cpu time\nx,a,1,3\nx,b,2,4\n", "", [[3, 4]], "", None),
        ("id,cpu,gpu\nx,1,2\n", "", [[1, 2]], "", None),
        ("best fit,min heap,min\n1,2,1\n", "", [[1, 2]], "", None),
        ("min,max,c\n1,2,3\n", "--algorithm min,max", [[1, 2]], "", None),
        ("id,algo,time\nx,a,1\nx,b,2\nx,c,3\n", "--ignore b", [[1, 3]], "", None),
        ("k,w,t,e\nx,a,1,ok\nx,b,9,TO\n", NAMED, [[1, 90]], "", 9),
    ],
)
def test_what_columns_mean(tmp_path, text, options, costs, unit, cutoff):
    trace = read(tmp_path, text, options)
    assert (trace.costs.tolist(), trace.unit, trace.cutoff) == (costs, unit, cutoff)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", "", "not a table"),
        ("a,b\n", "", "no rows"),
        ("1,2\n3,4\n", "", "no header"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "", "decimal commas"),
        ("a,b,c\n1,2,3\n1,2\n4,5,6\n", "", "line 3: 2 cells"),
        ("a,b\n1,2\n3,4 s\n", "", "line 3: '4 s' in the column 'b' is not a number"),
        ('a,b\n"1,234",2\n', "", "decimal comma or thousands"),
        ("a,a\n1,2\n", "", "two columns called 'a'"),
        ("a,b\n1,2\n", "--features n", "no column 'n'. Its columns are a, b"),
        ("a,b\n1,2\n", "--features a", "two or more algorithms"),
        ("n,a,b\n500,.1,.2\n700,.1,.2\n900,.1,.2\n", "", "--features n"),
        ("id,algo,time,unit\nx,a,5,s\nx,b,500,ms\n", "", "line 3: the unit is no longer 's'"),
        ("id,algo,time\nx,a,1\nx,b,2\ny,A,3\ny,b,4\n", "", "line 4: 'A' is 'a' above"),
        ("model,score,fit,load\na,.5,.1,.2\nb,.7,.1,.2\n", "", "a row for each run"),
        ("id,algo,steps\nx,a,1\n", "", "seconds, cost"),
        ("algo,time\na,1\n", "", "column called instance"),
        ("id,algo,time,status\nx,a,1,hmm\n", "", "line 2: the status 'hmm'"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(tmp_path, encoding):
    with pytest.raises(InputError, match="save it as UTF-8"):
        load(tmp_path, WIDE, encoding=encoding)


@settings(max_examples=25)
@given(st.lists(st.tuples(*[st.floats(0, 1e9)] * 3), min_size=1, max_size=8), st.booleans())
def test_any_times_survive_either_decimal_mark(tmp_path_factory, rows, commas):
    text = "a,b,c\n" + "".join(",".join(map(repr, row)) + "\n" for row in rows)
    if commas:
        text = text.replace(",", ";").replace(".", ",")
    trace = read(tmp_path_factory.mktemp("csv"), text, "--value a,b,c --no-cutoff")
    assert trace.costs.tolist() == [list(row) for row in rows]


# Three solvers on 30 instances, with a cutoff of 600. NaN is unsolved.
_RNG = np.random.default_rng(4)
TIMES = np.where(_RNG.random((30, 3)) < 0.25, np.nan, _RNG.uniform(1, 590, (30, 3)).round(2))
PAR10 = np.nan_to_num(TIMES, nan=6000)
SOLVERS = ["ash", "elm", "oak"]


def wide(header, unsolved, extra=lambda row, times: []):
    rows = [
        [f"p{row}", *(unsolved if math.isnan(t) else t for t in times), *extra(row, times)]
        for row, times in enumerate(TIMES)
    ]
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def cells(solved, unsolved, **fields):
    return lambda t: (unsolved if math.isnan(t) else solved).format(t=t, half=t / 2, **fields)


def long(header, solved, unsolved):
    rows = [
        f"p{row},{name},{cells(solved, unsolved)(time)}"
        for row, times in enumerate(TIMES)
        for name, time in zip(SOLVERS, times, strict=True)
    ]
    return "\n".join([header, *rows]) + "\n"


def grouped(header, solved, unsolved):
    rows = [",".join([f"p{n}", *map(cells(solved, unsolved), row)]) for n, row in enumerate(TIMES)]
    return "\n".join([header, *rows]) + "\n"


def least(row, times):
    return ["FAILED" if np.isnan(times).all() else np.nanmin(times)]


def statistics(row, times):
    filled = np.nan_to_num(times, nan=600)
    return [f"{statistic(filled):.2f}" for statistic in (np.sum, np.mean, np.max)]


NAMES = "problem,ash,elm,oak"
# The table, and the option that its refusal must give, if it is refused.
LAYOUTS = {
    "twice the cutoff": (wide(NAMES + ",result", 1200.0, lambda *_: ["sat"]), "--timeout 600"),
    "ten times the cutoff": (wide(NAMES, 6000), "--timeout 600"),
    "the cutoff": (wide(NAMES, 600), "--timeout 600"),
    "minus one": (wide(NAMES, -1), "--timeout 600"),
    "more than": (wide(NAMES, ">600"), "--timeout 600"),
    "virtual best": (wide(NAMES + ",VBS", "FAILED", least), "--timeout 600"),
    "statistics": (wide(NAMES + ",Total,Avg time,worst", 600, statistics), "--timeout 600"),
    "rows of statistics": (
        wide(NAMES, "") + "# solved,1,2,3\nPAR-2,4,5,6\n75%,1,2,3\n,7,8,9",
        "--timeout 600",
    ),
    "status and result": (
        long(
            "benchmark,solver,wallclock time,verifier time,status,result",
            "{t},1,complete,UNSAT-VERIFIED",
            "600.0,1,timeout(cpu),UNKNOWN",
        ),
        None,
    ),
    "gave up": (
        long("file,tool,time,status,result", "{t},complete,SAT", "0.1,complete,UNKNOWN"),
        "--timeout 600",
    ),
    "exit codes": (long("file,tool,time,exit code", "{t},20", "3,0"), "--timeout 600"),
    "flag": (long("file,tool,time,timed_out", "{t},False", "600,True"), None),
    "penalised": (long("file,tool,PAR2,status", "{t},ok", "1200,timeout"), None),
    "mean and spread": (long("file,tool,time_std,time_mean", "1,{t}", ","), "--timeout 600"),
    "long virtual best": (
        long("file,tool,time,status", "{t},ok", "600,TO") + "p0,Virtual Best Solver,1,ok\n",
        None,
    ),
    "three header rows": (
        grouped(
            "tool,ash,ash,ash,elm,elm,elm,oak,oak,oak\nrun set"
            + ",r" * 9
            + "\ntasks/"
            + ",status,cputime (s),memory (MB)" * 3,
            "false(unreach-call),{t},7",
            "TIMEOUT,600,7",
        ),
        None,
    ),
    "merged cells": (
        grouped(",ash,,elm,,oak,\nfile" + ",time,solved" * 3, "{t},yes", "2.5,no"),
        "--timeout 600",
    ),
    "pivot table": (
        grouped(
            ",time,status" * 3 + "\nby,ash,ash,elm,elm,oak,oak\nfile,,,,,,", "{t},ok", "600,TO"
        ),
        None,
    ),
    "suffixes": (
        grouped("id" + "".join(f",{s}_time,{s}_status" for s in SOLVERS), "{t},ok", "600,timeout"),
        None,
    ),
    "spreads": (
        grouped("id" + "".join(f",{s},std {s}" for s in SOLVERS), "{t},{half}", "-,-"),
        "--timeout 600",
    ),
}


@pytest.mark.parametrize(("text", "remedy"), LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_gives_the_same_runs(tmp_path, text, remedy):
    if remedy:
        with pytest.raises(InputError, match=f"Add {remedy},"):
            read(tmp_path, text)
    trace = read(tmp_path, text, remedy or "")
    assert [name.split()[0] for name in trace.algorithms] == SOLVERS
    np.testing.assert_allclose(trace.costs, PAR10)


@pytest.mark.parametrize(
    ("text", "made"),
    [(wide(NAMES + ",x", "MO", least), "x"), (wide(NAMES + ",x,y,z", 600, statistics), "x,y,z")],
)
def test_statistics_are_noticed_by_any_name(tmp_path, text, made):
    ignored = ""
    while ignored.count(",") + bool(ignored) < len(made.split(",")):
        with pytest.raises(InputError, match="of the others") as refusal:
            read(tmp_path, text, f"--timeout 600 --ignore={ignored}")
        ignored = re.search(r"--ignore (\S+)", str(refusal.value))[1]
    np.testing.assert_allclose(
        read(tmp_path, text, f"--timeout 600 --ignore {ignored}").costs, PAR10
    )


def test_a_cutoff_that_the_clock_overshoots_is_noticed(tmp_path):
    overshoots = iter(np.random.default_rng(0).uniform(600, 602, 90))
    text = re.sub("LIMIT", lambda _: f"{next(overshoots):.3f}", wide(NAMES, "LIMIT"))
    with pytest.raises(InputError, match="seem to be unsolved"):
        read(tmp_path, text)
    np.testing.assert_allclose(read(tmp_path, text, "--timeout 600").costs, PAR10)
    with pytest.raises(InputError, match="stopped at 600"):
        read(tmp_path, text, "--timeout 900")
    assert read(tmp_path, text, "--no-cutoff").costs.max() < 602


@pytest.mark.parametrize("seed", range(12))
def test_honest_times_are_not_suspected(tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(5, 200), 3)
    times = (rng.uniform(1, 100, shape) if seed % 2 else rng.lognormal(0, 2, shape)).round(2)
    text = "a,b,c\n" + "".join(",".join(map(str, row)) + "\n" for row in times)
    np.testing.assert_equal(read(tmp_path, text).costs, times)


def test_a_parameter_scan_compares_its_commands(tmp_path):
    text = "command,mean,stddev,median,user,system,min,max,parameter_n\n" + "".join(
        f"{name} -{n} f,{time},0.001,{time},0.5,0.1,0.01,9.5,{n}\n"
        for n in (1, 2, 3)
        for name, time in (("bzip2", n / 10), ("lz4", 0.25))
    )
    trace = read(tmp_path, text)
    assert (trace.algorithms, trace.unit) == (["bzip2 -{n} f", "lz4 -{n} f"], "s")
    assert trace.costs.tolist() == [[0.1, 0.25], [0.2, 0.25], [0.3, 0.25]]
    assert trace.features.tolist() == [[1], [2], [3]]
    assert read(tmp_path, text, "--features parameter_n").algorithms == trace.algorithms
    assert read(tmp_path, text, "--value user").costs.tolist() == [[0.5, 0.5]] * 3


def test_solver_and_configuration_name_the_algorithm(tmp_path):
    trace = read(tmp_path, "file,solver,config,time\nx,a,old,1\nx,a,new,2\nx,b,old,3\n")
    assert (trace.algorithms, trace.costs.tolist()) == (["a old", "a new", "b old"], [[1, 2, 3]])


def test_a_wrong_verdict_is_unsolved(tmp_path):
    text = "tool,,a,a,b,b\ntasks,,status,cputime (s),status,cputime (s)\n"
    text += "x,true,true,5,false(valid-free),1\ny,false,false,6,false,7\n"
    assert read(tmp_path, text, "--timeout 10").costs.tolist() == [[5, 100], [6, 7]]


SIZES = "".join(f"p,{tool},{n},{n * k}.5\n" for n in (1, 2) for k, tool in enumerate("ab", 1))
TIES = "a,b,exact\n" + "".join(f"{n},{9 - n},{min(n, 9 - n)}\n" for n in range(1, 9))


@pytest.mark.parametrize(
    ("text", "remedy", "first_row"),
    [
        ("file,tool,threads,time\n" + SIZES, "--instance file,threads", [1.5, 2.5]),
        ("file,tool,threads,time\n" + SIZES, "--algorithm tool,threads", [1.5, 2.5, 2.5, 4.5]),
        ("file,tool,threads,time\n" + SIZES, "--ignore threads", [2, 3.5]),
        ("id,algo,time\nx,ls -r,1\nx,ls -R,2\n", "--algorithm algo", [1, 2]),
        ("graph,tool,time\nx,a,1\nx,b,2\n", "--instance graph", [1, 2]),
        ("file,codec,time,level\nx,a,1,5\nx,b,2,5\n", "--algorithm codec", [1, 2]),
        ("id,tool,parse time,solve time\nx,a,1,3\nx,b,2,4\n", "--value solve_time", [3, 4]),
        ("id,tool,conflicts\nx,a,1\nx,b,2\n", "--value conflicts", [1, 2]),
        ("id,tool,time,status\nx,a,1,fine\nx,b,2,fine\n", "--solved fine", [1, 2]),
        ("atoms,a,b\n1,.1,.2\n7,.3,.5\n9,.4,.6\n", "--features atoms", [0.1, 0.2]),
        ("atoms,a,b\n1,.1,.2\n7,.3,.5\n9,.4,.6\n", "--value atoms,a,b", [1, 0.1, 0.2]),
        ("density,a,b\n.5,.1,.2\n", "--ignore density", [0.1, 0.2]),
        (TIES, "--ignore exact", [1, 8]),
        (TIES, "--value a,b,exact", [1, 8, 1]),
    ],
)
def test_a_refusal_prints_an_option_that_works(tmp_path, text, remedy, first_row):
    with pytest.raises(InputError, match=re.escape(remedy)):
        read(tmp_path, text)
    assert read(tmp_path, text, remedy).costs[0].tolist() == first_row


def test_the_options_are_refused_for_other_tasks():
    given = command.make_context("audit", ["sorting", "--value=time"]).params
    with pytest.raises(InputError, match="--value is for a"):
        pop_source("sorting", given).load()
