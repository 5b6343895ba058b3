"""Where the lens spends its time, in multiples of the floor."""

import time
from collections import Counter
from statistics import median
from unittest.mock import patch

from floor import Floor, Rates
from harness import timed_afresh
from report import say, seconds, table
from workloads import PYTHIA, TOY, TWO_SITES, WARM_UP, queries, seeds

import lri_utils as lri
from lri_utils.tracing import decoding, fast_paths

HEAD, BLOCKS, STATISTICS, REST, ALL = "The head's products", "The blocks' products", "Statistics", "The rest", "All"


def run(options):
    n, floor = TOY if options.smoke else 300, Floor(PYTHIA)
    timed_afresh(lri.early_decode, PYTHIA, queries(TOY, WARM_UP), TWO_SITES)
    rounds = []
    for seed in seeds(options):  # the machine's rate wanders, so each round has its own
        drawn = queries(n, seed)
        rounds.append((_parts(drawn, floor.head), floor.lens(drawn, TWO_SITES) / Rates(options).best))
    say(f"The lens at two sites, {n} queries, on {PYTHIA} in float32. The floor is {seconds(*(f for _, f in rounds))}.")
    rows = [
        (part, seconds(*(spent[part] for spent, _ in rounds)), f"{median(s[part] / f for s, f in rounds):.2f}x")
        for part in (HEAD, BLOCKS, STATISTICS, REST, ALL)
    ]
    table(["", "Time", "Against the floor"], rows)


def _parts(drawn, head_size):
    spent = Counter()

    def clocked(module, name, part):
        function = getattr(module, name)

        def call(*args):
            started = time.perf_counter()
            result = function(*args)
            spent[part(*args)] += time.perf_counter() - started
            return result

        return patch.object(module, name, call)

    with (
        clocked(fast_paths, "_linear", lambda _, weight, *bias: HEAD if weight.numel() == head_size else BLOCKS),
        clocked(decoding, "_statistics", lambda *_: STATISTICS),
    ):
        took, _ = timed_afresh(lri.early_decode, PYTHIA, drawn, TWO_SITES)
    return {**spent, REST: took - spent.total(), ALL: took}
