"""What the names of columns and the words in cells mean. Names are compared as `key` gives them."""

import re
import unicodedata

from yielory.protocol.runs import FAILED, OK, TIMED_OUT


def key(name: str) -> str:
    """A name without its letter case, spacing and punctuation."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))


def _words(pattern: str) -> re.Pattern[str]:
    """Finds whole words of a key."""
    return re.compile(f"(?<![^_])(?:{pattern})(?![^_])")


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
REPETITION = ("repetition", "rep", "repeat", "run", "trial", "seed", "iteration")
UNIT = ("unit", "time_unit")
HYPERFINE = ("command", "mean", "stddev", "median", "user", "system")

# Columns that say how a run ended. In an ANSWER, only the words for failure count.
STATUS = re.compile("(run_?)?status|outcome|(is_)?(solved|success|correct|valid|finished)")
FAILURE_FLAG = re.compile("(is_)?(time_?out|timed_?out|mem_?out|failed|crashed)")
EXIT_CODE = re.compile("(exit|return)_?(code|status|value)")
ANSWER = re.compile("result|answer|verdict|category|termination_?reason|state")

SECONDS = {"s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "ms": 1e-3, "milliseconds": 1e-3}
SECONDS |= {"us": 1e-6, key("µs"): 1e-6, "microseconds": 1e-6, "ns": 1e-9, "nanoseconds": 1e-9}
SECONDS |= {"minutes": 60.0, "hours": 3600.0}
_TIME = r"(run|wall|cpu|real)?time|wall(clock)?|cpu|duration|elapsed|latency|par_?\d+|"
TIME = _words(_TIME + "|".join(SECONDS))
# Of the whole run, as opposed to `parse time`.
CLOCK = _words(f"(run|wall|cpu|real)?time|wall|wallclock|cpu|real|total|mean|{'|'.join(SECONDS)}")
COST = _words("cost|loss|error|objective")
SCORE = _words("score|accuracy|quality|reward|throughput|speedup|f1|auc")
RATE = re.compile(r"(/|per[ _])s(ec|econd)?\b", re.IGNORECASE)
AVERAGE = _words("mean|average|avg|median")
SPREAD = _words("std|stddev|stdev|sd|stderr|dev|variance|iqr|min|max|minimum|maximum")
LIMIT = _words("timeout|cutoff|limit|timelimit")
MEMORY = _words("mem|memory|rss|maxrss|[kmg]i?b|bytes")
MEASURES = (TIME, COST, SCORE, AVERAGE, SPREAD, LIMIT, MEMORY)

NEVER_ALGORITHM = _words(r"v[bw]s\d*|sbs|virtual_?(best|worst)\w*|^(grand_)?totals?$")
_STATISTIC = _words(
    r"sum|totals?|grand|geo_?mean|geometric|solved|timeouts|wins|speedup|best|worst|fastest|"
    r"slowest|known|par_?\d+"
)
# More often something else than an algorithm, but only the user can say.
DOUBTFUL = re.compile(
    r"((n|nb|num|number_of)_?)?(size|length|vars|variables|clauses|constraints|nodes|vertices|"
    r"edges|rows|cols|columns|nnz|bytes)|n|density|year|optimum|opt|[lu]b|\w+_(size|bound|ratio)|"
    r"parameter_\w+|count|rank|ratio|gap|diff|difference|delta|p(50|9\d)|(peak_)?mem(ory)?(_.i?b)?"
)

MISSING = frozenset({"", "?", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"})
TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# The first that matches counts, so that SAT-INCORRECT has failed.
_OUTCOMES = {
    TIMED_OUT: _words(r"timed?_?(out|limit)\w*|out_of_time|^(to|t_o|tle?|dnf|inf)$"),
    FAILED: _words(
        r"mem(ory)?_?(out|limit)|out_of_\w+|oom|^(mo|m_o|mle)$|crash(ed)?|err(or)?|fail(ed|ure)?|"
        r"abort(ed)?|killed|segfault|segmentation|exception|wrong|incorrect|invalid|not|other|"
        r"unsolved|unknown|indet(erminate)?|incomplete|unsupported|skipped"
    ),
    OK: _words(
        r"ok|solved|success(ful)?|done|completed?|finished|pass(ed)?|correct|true|yes|^false_\w+|"
        r"(un)?sat(isfiable)?|optimal|optimum|infeasible"
    ),
}


def outcome_of(word: str) -> int | None:
    return next((outcome for outcome, words in _OUTCOMES.items() if words.search(key(word))), None)


def is_ending(name: str) -> bool:
    return any(kind.fullmatch(key(name)) for kind in (STATUS, FAILURE_FLAG, EXIT_CODE, ANSWER))


def is_made_of(name: str, *kinds: re.Pattern[str]) -> bool:
    rest = key(name)
    for kind in kinds:
        rest = kind.sub("", rest)
    return bool(key(name)) and not rest.strip("_")


def is_statistic(name: str) -> bool:
    """`best time` and `std dev` are; `best fit`, `min heap` and `cpu` are not."""
    kinds = (_STATISTIC, AVERAGE, SPREAD, LIMIT)
    is_named = any(kind.search(key(name)) for kind in kinds)
    return is_named and is_made_of(name, *kinds, TIME, COST, MEMORY)
