"""The table of ratios: streameval beside River, Alpenglow and a plain Faust agent, and two cores beside one.

    python benchmarks/ratios.py [--alpenglow PYTHON] [--only WORD] [--events N]

It exits 1 if a ratio is below its floor; a mark is what we aim for. Cases on one core are timed in CPU
seconds, the rest by the wall clock, so run it on an idle machine. Alpenglow needs an environment of its
own: micromamba create -p DIR -c conda-forge alpenglow 'numpy<1.24' 'pandas<2' scipy
"""

import argparse
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import engine
import kafka
import scale_out
from peers import Rates, on_cores


class Case(NamedTuple):
    name: str
    measure: Callable[[], Rates]
    floor: float
    mark: float
    cores: tuple[int, int] = (1, 1)
    """Ours and the peer's."""


def river_cases():
    against = partial(partial, on_cores, 1, engine.against_river)
    yield Case("River's loop, BiasedMF compiled, ML-100K", against(engine.biased_mf, engine.BARE), 30, 60)
    yield Case(
        "River's loop, a Baseline subclass as Python, ML-100K", against(engine.MyBaseline, {}), 0.8, 0.8
    )
    for log in engine.LOGS:
        measure = partial(on_cores, 1, engine.against_rivers_rank, log)
        yield Case(f"River's `rank`, BiasedMF with Adam, {log}", measure, 100, 100)


def alpenglow_cases(python):
    jobs = [
        (job, factors, *marks)
        for job, *marks in (("NDCG@100", 10, 15), ("top-10 lists", 6, 10))
        for factors in (10, 64)
    ]
    for log in (*engine.LOGS, engine.WIDE):
        for job, factors, floor, mark in jobs + [("every metric", 10, 3, 3)] * (log != engine.WIDE):
            measure = partial(on_cores, 1, engine.against_alpenglow, python, log, factors, job)
            yield Case(f"Alpenglow, {job}, {factors} factors, {log}", measure, floor, mark)


def core_cases():
    loads = {
        "implicit_mf with 64 factors": ({"implicit_mf": {"factors": 64}}, {}),
        "biased_mf with 64 factors, NDCG@100": (
            {"biased_mf": {"factors": 64}},
            {"metrics": ["ndcg"], "k": 100},
        ),
        "the defaults": (None, {}),
    }
    wide = partial(scale_out.clicks, 200_000, 200_000), {"implicit_mf": {"factors": 32}}, {}
    measure = partial(engine.two_cores_against_one, *wide)
    yield Case(
        "One core, implicit_mf with 32 factors, 200,000 equally popular items", measure, 1.6, 1.6, (2, 1)
    )
    for name, load in loads.items():
        measure = partial(engine.two_cores_against_one, engine.shop_log, *load)
        yield Case(f"One core, {name}, 50,000 items", measure, 1.6, 1.6, (2, 1))


def faust_cases(events, cores):
    """The agent is one thread. The broker shares the cores with both sides."""
    rates = cache(partial(kafka.backlog, events))

    def serve(name):
        whole, steady = rates()[name]
        return Rates(whole, rates()["peer"], f"{steady / rates()['peer']:.1f}x once it has started")

    yield Case("Faust, a filled topic to /metrics", partial(serve, "one model"), 20, 35, (cores, 1))
    yield Case(
        "Faust, the same with all the defaults of `serve`", partial(serve, "defaults"), 5, 5, (cores, 1)
    )
    yield Case("Faust, `replay`", lambda: Rates(rates()["replay"], rates()["peer"]), 30, 35, (cores, 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--alpenglow", metavar="PYTHON")
    parser.add_argument("--only", default="", help="run the cases whose names hold this")
    parser.add_argument("--events", type=int, default=5_000_000, help="the size of the backlog in Kafka")
    arguments, cores, missed = parser.parse_args(), len(os.sched_getaffinity(0)), False
    if arguments.events < kafka.PEER_EVENTS:
        parser.error(f"--events must be at least {kafka.PEER_EVENTS}")
    cases = [
        *river_cases(),
        *(alpenglow_cases(arguments.alpenglow) if arguments.alpenglow else ()),
        *(core_cases() if cores > 1 else ()),
        *faust_cases(arguments.events, cores),
    ]
    print(
        "| Against | Our events/s | Theirs | Cores: ours, theirs | Ratio | Mark | Note |",
        "|---" * 7 + "|",
        sep="\n",
    )
    for case in cases:
        if arguments.only in case.name:
            ours, theirs, note = case.measure()
            ratio = ours / theirs
            missed |= ratio < case.floor
            shown = f"{ratio:.{2 if ratio < 3 else 1}f}" + f" (BELOW {case.floor})" * (ratio < case.floor)
            used = "{}, {}".format(*case.cores)
            print(
                f"| {case.name} | {ours:,.0f} | {theirs:,.0f} | {used} | {shown} | {case.mark} | {note} |",
                flush=True,
            )
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
