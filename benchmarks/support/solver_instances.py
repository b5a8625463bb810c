"""Generated instances for real solvers. Each family takes a generator and gives a file's text."""

import itertools
from collections.abc import Callable
from random import Random

Family = Callable[[Random], str]


def cnfgen(arguments: Callable[[Random], str]) -> Family:
    def family(rng: Random) -> str:
        from cnfgen.clitools import cnfgen

        words = ["cnfgen", "-q", "-S", str(rng.randrange(1, 10**9)), *arguments(rng).split()]
        return cnfgen([*words, "-T", "shuffle"], mode="string")

    return family


SAT = {
    "random": cnfgen(lambda r: f"randkcnf 3 {(n := r.randint(170, 250))} {round(4.26 * n)}"),
    "pigeonhole": cnfgen(lambda r: f"php {(n := r.randint(10, 24)) + 1} {n} {r.randint(4, 5)}"),
    "parity": cnfgen(lambda r: f"tseitin randomodd gnd {2 * r.randint(8, 13)} 4"),
    "colouring": cnfgen(lambda r: f"kcolor 4 gnm {(n := r.randint(80, 135))} {round(4.4 * n)}"),
    "ordering": cnfgen(lambda r: f"op {r.randint(12, 27)}"),
    "clique": cnfgen(lambda r: f"kclique {r.randint(9, 10)} gnp {r.randint(40, 62)} 0.5"),
}


def script(logic: str, sort: str, names: list[str], assertions: list[str]) -> str:
    lines = [f"(set-logic {logic})", *(f"(declare-const {name} {sort})" for name in names)]
    return "\n".join([*lines, *(f"(assert {it})" for it in assertions), "(check-sat)", ""])


def job_shop(rng: Random) -> str:
    jobs, machines = rng.randint(11, 14), rng.randint(8, 10)
    steps = list(itertools.product(range(jobs), range(machines)))
    length = {step: rng.randint(1, 30) for step in steps}
    start = {(j, m): f"s{j}_{m}" for j, m in steps}
    after = lambda a, b: f"(>= (- {start[b]} {start[a]}) {length[a]})"  # noqa: E731
    deadline, rules = 15 * (jobs + machines), []
    for j in range(jobs):
        order = [(j, m) for m in rng.sample(range(machines), machines)]
        rules += [after(a, b) for a, b in itertools.pairwise(order)]
        rules += [f"(>= {start[order[0]]} 0)", f"(<= {start[order[-1]]} {deadline})"]
    for m in range(machines):
        for a, b in itertools.combinations([(j, m) for j in range(jobs)], 2):
            rules.append(f"(or {after(a, b)} {after(b, a)})")
    return script("QF_IDL", "Int", list(start.values()), rules)


def factoring(rng: Random) -> str:
    bits = rng.randint(9, 13)
    word = lambda number: f"(_ bv{number} {2 * bits})"  # noqa: E731
    rules = [f"(= (bvmul x y) {word(rng.getrandbits(2 * bits - 1) | 1)})"]
    rules += [f"(and (bvugt {v} {word(1)}) (bvult {v} {word(1 << bits)}))" for v in "xy"]
    return script("QF_BV", f"(_ BitVec {2 * bits})", ["x", "y"], rules)


def word_equations(rng: Random) -> str:
    names = [f"w{number}" for number in range(rng.randint(2, 3))]
    word = lambda: '"' + "".join(rng.choices("abc", k=rng.randint(1, 3))) + '"'  # noqa: E731
    rules = []
    for name in names:
        pieces = " ".join(f"(str.to_re {word()})" for _ in range(3))
        rules += [f"(str.in_re {name} (re.+ (re.union {pieces})))"]
        rules += [f"(> (str.len {name}) {rng.randint(4, 14)})"]
    rules += [f"(not (= (str.++ {a} {b}) (str.++ {b} {a})))" for a, b in itertools.pairwise(names)]
    return script("QF_SLIA", "String", names, rules)


def substrings(rng: Random) -> str:
    names = [f"w{number}" for number in range(rng.randint(3, 5))]
    word = lambda: '"' + "".join(rng.choices("abcdef", k=rng.randint(2, 4))) + '"'  # noqa: E731
    rules = [f"(> (str.len {name}) {rng.randint(15, 60)})" for name in names]
    rules += [f"(> (str.indexof {name} {word()} 0) {rng.randint(3, 30)})" for name in names]
    rules += [f"(str.contains {a} (str.substr {b} 2 5))" for a, b in itertools.pairwise(names)]
    return script("QF_SLIA", "String", names, rules)


SMT = {
    "job shop": job_shop,
    "factoring": factoring,
    "word equations": word_equations,
    "substrings": substrings,
}


def model(costs: list[int], rows: list[tuple[dict[int, int], int]]) -> str:
    """In LP format: binary variables of least total cost, with each row at least its bound."""

    def total(terms) -> str:
        return "\n".join(f" {factor:+d} x{index}" for index, factor in terms)

    lines = ["Minimize", f"cost: {total(enumerate(costs))}", "Subject To"]
    lines += [f"r{n}: {total(row.items())} >= {bound}" for n, (row, bound) in enumerate(rows)]
    return "\n".join([*lines, "Binary", *(f" x{index}" for index in range(len(costs))), "End", ""])


def weights(rng: Random, count: int) -> list[int]:
    """Objectives differ by orders of magnitude from one instance to the next."""
    scale = round(10 ** rng.uniform(1, 5))
    return [rng.randint(scale, 2 * scale) for _ in range(count)]


def set_cover(rng: Random) -> str:
    sets = rng.randint(150, 300)
    rows = [(dict.fromkeys(rng.sample(range(sets), sets // 20), 1), 1) for _ in range(2 * sets)]
    return model(weights(rng, sets), rows)


def vertex_cover(rng: Random) -> str:
    nodes = rng.randint(150, 300)
    edges = {tuple(sorted(rng.sample(range(nodes), 2))) for _ in range(5 * nodes)}
    return model(weights(rng, nodes), [(dict.fromkeys(edge, 1), 1) for edge in sorted(edges)])


def knapsacks(rng: Random) -> str:
    items, rows = rng.randint(80, 200), []
    for _ in range(rng.randint(15, 30)):
        row = {item: rng.randint(1, 1000) for item in range(items)}
        rows.append((row, sum(row.values()) // 4))
    return model(weights(rng, items), rows)


MIP = {"set cover": set_cover, "vertex cover": vertex_cover, "knapsacks": knapsacks}
