"""What the names of columns and the words in cells mean. Names are compared as `key` gives them."""

import re
import unicodedata

from yielory.protocol.runs import FAILED, OK, TIMED_OUT


def key(name: str) -> str:
    """A name without its letter case, spacing and punctuation."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))


def _words(*patterns: str) -> re.Pattern[str]:
    """Finds whole words of a key."""
    return re.compile(f"(?<![^_])(?:{'|'.join(patterns)})(?![^_])")


def _run_of(*patterns: str) -> re.Pattern[str]:
    return _words("(?:{0})(?:_(?:{0}))*".format("|".join(patterns)))


# Whole names, the likeliest first.
INSTANCE = (
    *("instance", "instance_id", "instance_name", "problem", "file", "filename", "file_name"),
    *("path", "input", "dataset", "benchmark", "task", "query", "hash", "name", "id", "index"),
)
ALGORITHM = (
    *("algorithm", "algorithm_name", "algo", "solver", "solver_name", "method", "implementation"),
    *("tool", "planner", "command"),
)
CONFIGURATION = ("configuration", "config", "variant", "version", "options", "flags", "preset")
REPETITION = ("repetition", "rep", "repeat", "run", "trial", "seed", "iteration", "fold")

# Columns that say how a run ended.
STATUS = _words("(run_?)?status|outcome|(is_)?(solved|success|correct|valid|finished)")
FAILURE_FLAG = _words("(is_)?(time_?out|timed_?out|mem_?out|failed|crashed)")
EXIT_CODE = _words("(exit|return)_?(code|status|value)")
ANSWER = _words("result|answer|verdict|category|termination_?reason|state")
ENDING = _words(*(kind.pattern for kind in (STATUS, FAILURE_FLAG, EXIT_CODE, ANSWER)))

SECONDS = {"s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "ms": 1e-3, "milliseconds": 1e-3}
SECONDS |= {"us": 1e-6, key("µs"): 1e-6, "microseconds": 1e-6, "ns": 1e-9, "nanoseconds": 1e-9}
SECONDS |= {"minutes": 60.0, "hours": 3600.0}
_TIME = r"(run|wall|cpu|real)?time|wall(clock)?|(?!^cpu$)cpu|duration|elapsed|latency|par_?\d+"
TIME = _run_of(_TIME, *SECONDS)
COST = _words("cost|loss|error|objective")
SCORE = _words("score|accuracy|quality|reward|throughput|f1|auc|per_s(ec|econd)?")
VALUES = (TIME, COST, SCORE, _words("mean|average|avg"), _words("median"))  # the likeliest first
# Measured too, but not what a run costs.
NO_VALUE = _words(
    "std|stddev|stdev|sd|stderr|dev|variance|iqr|min|max|minimum|maximum|score_error",
    "timeout|cutoff|limit|timelimit|mem|memory|rss|maxrss|[kmg]i?b|bytes",
)
MEASURE = _run_of(*(kind.pattern for kind in (*VALUES, NO_VALUE, ENDING)))
VIRTUAL = _words(r"v[bw]s\d*|sbs|virtual_?(best|worst)\w*|^(grand_)?totals?$")
# As a whole name: `best time` and `std dev`, but not `best fit` or `min heap`.
STATISTIC = _run_of(
    "sum|count|totals?|grand|geo_?mean|geometric|timeouts|wins|speedup",
    "best|worst|fastest|slowest|known",
    MEASURE.pattern,
)
# More often something else than an algorithm, but only the user can say.
DOUBTFUL = re.compile(
    r"((n|nb|num|number_of)_?)?(size|length|vars|variables|clauses|constraints|nodes|vertices|"
    r"edges|rows|cols|columns|nnz)|n|density|year|optimum|opt|[lu]b|\w+_(size|bound|ratio)|"
    r"parameter_\w+|rank|ratio|gap|diff|difference|delta|p(50|9\d)|peak_mem\w*|column_\d+|oracle"
)

MISSING = frozenset({"", "?", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"})
TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# The first that matches counts, so that SAT-INCORRECT has failed.
_OUTCOMES = {
    TIMED_OUT: _words(r"timed?_?(out|limit)\w*|out_of_time|^(to|t_o|tle?|dnf|inf)$"),
    FAILED: _words(
        r"mem(ory)?_?(out|limit)|out_of_\w+|oom|^(mo|m_o|mle)$|crash(ed)?|err(or)?|fail(ed|ure)?",
        "abort(ed)?|killed|segfault|segmentation|exception|wrong|incorrect|invalid|not|other",
        "unsolved|unknown|indet(erminate)?|incomplete|unsupported|skipped",
    ),
    OK: _words(
        r"ok|solved|success(ful)?|done|completed?|finished|pass(ed)?|correct|true|yes|^false_\w+",
        "(un)?sat(isfiable)?|optimal|optimum|infeasible",
    ),
}


def outcome_of(word: str) -> int | None:
    return next((outcome for outcome, words in _OUTCOMES.items() if words.search(key(word))), None)
