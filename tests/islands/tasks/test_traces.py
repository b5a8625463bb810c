import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from yielory.islands.tasks.traces.aslib import load_aslib, read_aslib
from yielory.islands.tasks.traces.csv_trace import load_csv, read_csv
from yielory.protocol.errors import InputError
from yielory.protocol.runs import FAILED, OK, TIMED_OUT

DESCRIPTION = """\
scenario_id: tiny
performance_measures: [PAR10, clauses]
maximize: [false, true]
performance_type: [runtime, solution_quality]
algorithm_cutoff_time: 100
algorithm_cutoff_memory: '?'
default_steps: [probe]
feature_steps:
  base: {provides: [size, kind]}
  probe: {requires: [base], provides: [depth]}
  slow: {provides: [width]}
"""
RUNS = """\
% a comment
@RELATION runs
@ATTRIBUTE instance_id STRING
@ATTRIBUTE repetition NUMERIC
@ATTRIBUTE algorithm STRING
@ATTRIBUTE clauses NUMERIC
@ATTRIBUTE PAR10 NUMERIC
@ATTRIBUTE runstatus {ok , timeout , memout , crash}
@DATA
'a, é', 1, walk, 7, 2, ok
'a, é', 2, walk, 7, 1000, timeout
'a, é', 1, dpll, 7, 30, ok
b,1,walk,8,4,ok
b,2,walk,8,6,ok
b,1,dpll,8,5,memout
c,1,walk,9,99.5,timeout
"""
KEYS = "@RELATION r\n@ATTRIBUTE instance_id STRING\n@ATTRIBUTE repetition NUMERIC\n"
FEATURES = f"""{KEYS}@ATTRIBUTE size NUMERIC
@ATTRIBUTE kind {{x, y}}
@ATTRIBUTE depth NUMERIC
@ATTRIBUTE width NUMERIC
@DATA
b,1,10,y,1,0
b,2,10,y,3,0
'a, é',1,20,x,?,0
unrun,1,0,x,0,0
"""
STEPS = KEYS + "@ATTRIBUTE base {0}\n@ATTRIBUTE probe {0}\n@ATTRIBUTE slow {0}\n@DATA\n"
FILES = {
    "description.txt": DESCRIPTION,
    "algorithm_runs.arff": RUNS,
    "feature_values.arff": FEATURES,
    "feature_costs.arff": STEPS.format("NUMERIC") + "b,1,1,2,50\n'a, é',1,1,?,50\n",
    "feature_runstatus.arff": STEPS.format("STRING") + "b,1,ok,presolved,ok\nc,1,ok,ok,presolved\n",
}


def scenario(folder, change=str, files=FILES, **writing):
    for name, text in files.items():
        (folder / name).write_text(change(text), **({"encoding": "utf-8"} | writing))
    return folder


def replay(task, name, row, limit):
    run = task.algorithms[name].run(name, (row,), {}, limit)
    return run.outcome, run.seconds


@pytest.mark.parametrize(
    ("change", "writing"),
    [
        (str, {}),
        (str, {"encoding": "utf-8-sig", "newline": "\r\n"}),
        (str.upper, {}),
        (str.lower, {}),
        (lambda text: text.replace("\n", "\n\n").replace("@ATTRIBUTE ", "@ATTRIBUTE\t"), {}),
    ],
)
def test_a_whole_scenario(tmp_path, change, writing):
    trace = read_aslib(scenario(tmp_path, change, **writing))
    assert [name.lower() for name in trace.instances] == ["a, é", "b", "c"]
    assert trace.costs.tolist() == [[501, 30], [5, 1000], [1000, 1000]]
    assert [name.lower() for name in trace.feature_names] == ["size", "kind=y", "kind=x", "depth"]
    np.testing.assert_equal(trace.features, [[20, 0, 1, np.nan], [10, 1, 0, 2], [np.nan] * 4])
    assert trace.feature_seconds.tolist() == [1, 3, 0]
    assert trace.presolved.tolist() == [False, True, False]
    assert len(read_aslib(tmp_path, every_step=True).feature_names) == 5


def test_a_replay_keeps_to_the_limit(tmp_path):
    task = load_aslib(scenario(tmp_path))
    assert sorted(task.identify(row)[0] for row in task.instances) == ["a, é", "b", "c"]
    assert (task.timeout, task.hindsight(1)) == (100, {"walk": 5, "dpll": 1000})
    assert replay(task, "dpll", 0, 100) == (OK, 30)
    assert replay(task, "dpll", 0, 20) == (TIMED_OUT, 20)
    assert replay(task, "dpll", 1, 100) == (FAILED, 5)
    assert replay(task, "dpll", 1, 2) == (TIMED_OUT, 2)
    assert replay(task, "walk", 2, 100) == replay(task, "dpll", 2, 100) == (TIMED_OUT, 100)
    assert replay(task, "walk", 1, 100) in ((OK, 4), (OK, 6))


def test_a_timeout_may_be_shorter_than_the_cutoff_but_not_longer(tmp_path):
    assert load_aslib(scenario(tmp_path), 10).hindsight(0) == {"walk": 51, "dpll": 100}
    with pytest.raises(InputError, match="stopped at 100 s"):
        load_aslib(tmp_path, 200)


def test_quality_is_maximised_and_optional_files_may_be_missing(tmp_path):
    description = "performance_measures: clauses\nmaximize: true\n"
    description += "performance_type: solution_quality\nalgorithm_cutoff_time: 0"
    files = {"description.txt": description, "algorithm_runs.arff": RUNS}
    task = load_aslib(scenario(tmp_path, files=files))
    run = task.algorithms["walk"].run("walk", (2,), {}, None)
    assert (task.timeout, task.features, task.unit) == (None, False, "negated clauses")
    assert (run.outcome, task.cost(run), task.credit(run)) == (OK, -9, 9)
    with pytest.raises(InputError, match="takes no timeout"):
        load_aslib(tmp_path, 5)


def test_other_data_is_another_task(tmp_path):
    before = load_aslib(scenario(tmp_path)).definition
    assert load_aslib(scenario(tmp_path, newline="\r\n")).definition == before
    changed = scenario(tmp_path, lambda text: text.replace(" 30,", " 31,"))
    assert load_aslib(changed).definition != before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("8,4,ok", "8,4%d,5,ok", "algorithm_runs.arff is not valid ARFF.* line 13"),
        ("8,4,ok", "8,four,ok", "line 13"),
        ("8,4,ok", "8,-4,ok", "negative"),
        ("b,1,walk", "b,1,?", "has no algorithm"),
        ("[PAR10, ", "[time, ", "no attribute 'time'"),
        ("time: 100", "time: 1,5", "number of seconds"),
        ("[probe]", "[probe", "not valid YAML"),
        ("[runtime", "[speed", "runtime or solution_quality"),
    ],
)
def test_a_bad_scenario_names_the_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_aslib(scenario(tmp_path, lambda text: text.replace(old, new)))


def test_an_ordinary_folder_is_not_a_scenario(tmp_path):
    with pytest.raises(InputError, match=r"no description\.txt"):
        read_aslib(tmp_path)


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


def csv_file(folder, text, **writing):
    (folder / "runs.csv").write_text(text, **({"encoding": "utf-8"} | writing))
    return folder / "runs.csv"


@pytest.mark.parametrize("text", [WIDE, LONG])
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
        lambda text: "sep=,\n# " + text.replace("\nc", "\n# a remark\nc"),
        lambda text: text + "Total,40,0.75,1236.5\nExported on Monday\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text, change):
    trace = read_csv(csv_file(tmp_path, change(text)), ["n"]).with_timeout(2000)
    assert [name.lower() for name in (*trace.instances, *trace.algorithms)] == [
        *"abc",
        "fast",
        "sûr",
    ]
    np.testing.assert_allclose(trace.costs, [[0.5, 1234.5], [20000, 2], [0.25, 20000]])
    np.testing.assert_equal(trace.features, [[10], [np.nan], [30]])


def test_rows_keep_their_order_and_an_unrecorded_timeout_is_not_free(tmp_path):
    task = load_csv(csv_file(tmp_path, WIDE), ["N"])
    assert [task.identify(row)[0] for row in task.instances] == ["a", "b", "c"]
    assert replay(task, "fast", 1, None) == (FAILED, 1234.5)
    assert task.features(0) == {"n": 10}
    assert math.isnan(task.features(1)["n"])


@pytest.mark.parametrize(
    ("text", "features", "costs", "unit", "cutoff"),
    [
        (",a,index\n0,1,2.5\n1,3,4.5\n", [], [[1, 2.5], [3, 4.5]], "s", None),
        ("a (ms),b [s]\n500,2\n", [], [[0.5, 2]], "s", None),
        ("a,b\n(ms),(ms)\n500,2000\n", [], [[0.5, 2]], "s", None),
        ("id,run,a,b\nx,1,1,2\nx,2,3,4\n", [], [[2, 3]], "s", None),
        ("a,b\n-1,2\n", [], [[-1, 2]], "cost", None),
        ("n,algo,cost\n1,a,5\n1,b,6\n", ["n"], [[5, 6]], "cost", None),
        ("id,algo,score\nx,a,5\nx,b,6\n", [], [[-5, -6]], "negated score", None),
        ("id,algo,time,status\nx,a,5,ok\nx,b,60,timeout\n", [], [[5, 600]], "s", 60),
    ],
)
def test_what_columns_mean(tmp_path, text, features, costs, unit, cutoff):
    trace = read_csv(csv_file(tmp_path, text), features)
    assert (trace.costs.tolist(), trace.unit, trace.cutoff) == (costs, unit, cutoff)


@pytest.mark.parametrize(
    ("text", "features", "message"),
    [
        ("", [], "not a table"),
        ("a,b\n", [], "no rows"),
        ("1,2\n3,4\n", [], "no header"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", [], "decimal commas"),
        ("a,b,c\n1,2,3\n1,2\n4,5,6\n", [], "line 3: 2 cells"),
        ("a,b\n1,2\n3,4 s\n", [], "line 3: '4 s' in the column 'b' is not a number"),
        ('a,b\n"1,234",2\n', [], "decimal comma or thousands"),
        ("a,a\n1,2\n", [], "two columns called 'a'"),
        ("a,b\n1,2\n", ["n"], "no column 'n'; it has a, b"),
        ("a,b\n1,2\n", ["a"], "two or more algorithms"),
        ("n,a,b\n500,.1,.2\n700,.1,.2\n900,.1,.2\n", [], "--features n"),
        ("id,algo,f1\nx,a,1\n", [], "seconds, cost"),
        ("algo,time\na,1\n", [], "column called instance"),
        ("id,algo,time,status\nx,a,1,hmm\n", [], "line 2: the status 'hmm'"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, text, features, message):
    with pytest.raises(InputError, match=message):
        read_csv(csv_file(tmp_path, text), features)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(tmp_path, encoding):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_csv(csv_file(tmp_path, WIDE, encoding=encoding))


@settings(max_examples=50)
@given(st.lists(st.tuples(*[st.floats(0, 1e9)] * 3), min_size=1, max_size=8), st.booleans())
def test_any_times_survive_either_decimal_mark(tmp_path_factory, rows, commas):
    text = "a,b,c\n" + "".join(",".join(map(repr, row)) + "\n" for row in rows)
    if commas:
        text = text.replace(",", ";").replace(".", ",")
    trace = read_csv(csv_file(tmp_path_factory.mktemp("csv"), text))
    assert trace.costs.tolist() == [list(row) for row in rows]
