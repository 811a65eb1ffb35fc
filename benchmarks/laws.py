"""Hold the laws of tests/laws over many drawn models. Print a count for each law, and each violation with its seed."""

import argparse
import importlib
import multiprocessing
import os
import re
import sys
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, islice
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))  # for the package `tests`


class CheckResult(NamedTuple):
    law: int
    check: str
    seed: int
    violation: str | None


def find_checks(laws: list[int], pattern: str) -> Iterator[tuple[int, Callable[..., None]]]:
    for law in laws:
        (path,) = (ROOT / "tests" / "laws").glob(f"test_{law}_*.py")
        module = importlib.import_module(f"tests.laws.{path.stem}")
        for name, check in vars(module).items():
            if name.startswith("test_") and re.search(pattern, name):
                yield law, check


def serve(connection: Connection, laws: list[int], pattern: str) -> None:
    """Check each seed that arrives, until None does. Announce each check, so that one that never ends can be named."""
    import pytest
    from pgmpy import config

    from tests.laws.draw import draw_model

    config.SHOW_PROGRESS = False
    checks = list(find_checks(laws, pattern))
    warnings.simplefilter("ignore")
    while True:
        connection.send(("idle", None))
        if (seed := connection.recv()) is None:
            return
        draw = draw_model(seed)
        for law, check in checks:
            if not check.applies_to(draw):
                continue
            result = CheckResult(law, check.__name__, seed, None)
            connection.send(("started", result))
            try:
                check(draw)
            except (Exception, pytest.fail.Exception) as error:
                result = result._replace(violation=describe(error))
            connection.send(("finished", result))
        draw_model.cache_clear()


def describe(error: BaseException) -> str:
    """Say in one line what went wrong, and at which line of the laws."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "tests" in Path(frame.filename).parts]
    message = " ".join(str(error).split()) or frames[-1].line
    return f"{Path(frames[0].filename).name}:{frames[0].lineno} {type(error).__name__}: {message:.200}"


class DrawWorker:
    """A process that checks one draw at a time. Only a process can be stopped inside compiled code."""

    def __init__(self, args: argparse.Namespace) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, other_end = context.Pipe()
        self.process = context.Process(target=serve, args=(other_end, args.laws, args.checks), daemon=True)
        self.process.start()
        other_end.close()
        self.deadline = float("inf")
        self.running: CheckResult | None = None

    def kill(self) -> None:
        self.process.kill()
        self.process.join()


def find_seeds(args: argparse.Namespace) -> Iterator[int]:
    from tests.laws.draw import choose

    def is_wanted(seed: int) -> bool:
        choices = choose(seed)
        return not args.having or any(choices[name] for name in args.having)

    return islice(filter(is_wanted, count(args.first_seed)), args.draws)


def check_draws(args: argparse.Namespace) -> Iterator[CheckResult]:
    seeds = find_seeds(args)
    workers = [DrawWorker(args) for _ in range(min(args.processes, args.draws))]
    while workers:
        ready = wait([worker.connection for worker in workers], timeout=1)
        for worker in list(workers):
            if worker.connection in ready:
                try:
                    event, result = worker.connection.recv()
                except EOFError:
                    event, result = "lost", "The process died."
            elif time.monotonic() > worker.deadline:
                event, result = "lost", f"The draw took over {args.time_limit:g} s."
            else:
                continue

            if event == "started":
                worker.running = result
            elif event == "finished":
                yield result
            elif event == "lost":
                worker.kill()
                if worker.running is None:
                    sys.exit(f"No check was started. {result}")
                yield worker.running._replace(violation=result)
                workers[workers.index(worker)] = DrawWorker(args)
            elif (seed := next(seeds, None)) is not None:
                worker.connection.send(seed)
                worker.deadline = time.monotonic() + args.time_limit
            else:
                worker.connection.send(None)
                worker.process.join()
                workers.remove(worker)


def main() -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from tests.laws.draw import FEATURES

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--having", nargs="+", choices=FEATURES, metavar="FEATURE", help="only draws with any of these")
    parser.add_argument("--laws", type=int, nargs="+", choices=range(1, 9), default=list(range(1, 9)))
    parser.add_argument("--checks", default="", metavar="REGEX", help="only the checks whose names match")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--time-limit", type=float, default=120, metavar="SECONDS", help="for each draw")
    args = parser.parse_args()

    n_checks: Counter[int] = Counter()
    n_violations: Counter[int] = Counter()
    for result in check_draws(args):
        n_checks[result.law] += 1
        if result.violation is not None:
            n_violations[result.law] += 1
            print(f"law {result.law}, seed {result.seed}, {result.check}: {result.violation}", flush=True)
    print("\nLaw  Checks  Violations")
    for law in args.laws:
        print(f"{law:3}{n_checks[law]:8}{n_violations[law]:12}")
    return int(n_violations.total() > 0)


if __name__ == "__main__":
    sys.exit(main())
