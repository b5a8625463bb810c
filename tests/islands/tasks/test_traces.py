import numpy as np
import pytest

from yielory.islands.tasks.traces.aslib import load_aslib, read_aslib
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
    with pytest.raises(InputError, match=r"stopped at 100, .* --timeout 100"):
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


def test_times_have_no_unit_until_it_is_given(tmp_path):
    assert load_aslib(scenario(tmp_path)).info.unit == ""
    task = load_aslib(tmp_path, unit="ms")
    assert (task.info.unit, task.timeout) == ("s", 0.1)
    assert task.hindsight(1) == {"walk": 0.005, "dpll": 1}


def test_unsolved_runs_need_a_cutoff(tmp_path):
    scenario(tmp_path, lambda text: text.replace("time: 100", "time: '?'"))
    with pytest.raises(InputError, match="Add --timeout 30"):
        load_aslib(tmp_path)
