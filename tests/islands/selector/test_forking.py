"""A selector beside the rest of its program: forks, and the interpreter's own settings."""

import subprocess
import sys

from user_files import write


def run(folder, text, *arguments):
    write(folder / "main.py", text)
    command = [sys.executable, "-W", "ignore", "main.py", *arguments]
    return subprocess.check_output(command, cwd=folder, text=True, timeout=60)


def test_a_pool_can_fork_while_selectors_choose(tmp_path):
    program = """
        import multiprocessing, threading
        from yielory import Selector

        def choose():
            while not done.is_set():
                selector = Selector(["a", "b"])
                for n in range(100):
                    selector.tell(selector.ask([n]), 1.0 + n % 7)
                started.set()

        started, done = threading.Event(), threading.Event()
        threading.Thread(target=choose).start()
        started.wait()
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            print(sum(pool.map(abs, range(60), 1)))
        done.set()
    """
    assert run(tmp_path, program) == "1770\n"


def test_a_link_keeps_up_beside_a_busy_thread_at_the_usual_switch_interval(commands, tmp_path):
    cia = commands.start("cia", "--bind=127.0.0.1:0", "--out=cia", "--no-dashboard")
    program = """
        import sys
        from yielory import Selector

        intervals = []
        sys.setswitchinterval = intervals.append
        with Selector({"a": sum}, cia=sys.argv[1], task="t", policy="greedy") as selector:
            while selector.link._delivery.acknowledged < 5:
                selector(range(10_000))
        print(not intervals)
    """
    assert run(tmp_path, program, cia.expect(r"listening on (\S+)\n")[1]) == "True\n"
