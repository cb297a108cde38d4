"""Times features at a usual size and at ten times that, to show which grow faster than their job."""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple


class Feature(NamedTuple):
    name: str
    prepare: Callable  # from a size to a call without arguments, which is what is timed
    usual: int
    unit: str  # what the size counts


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def report(features):
    """Prints elapsed seconds for a first and a second call. Words on the command line choose among the features."""
    words = sys.argv[1:]
    print(
        "| Feature | Usual size | Cold | Warm | Ten times: cold | Warm | Growth, warm |\n|---|---|---|---|---|---|---|"
    )
    for name, prepare, usual, unit in features:
        if words and not any(word in name for word in words):
            continue
        times = [seconds(call) for call in map(prepare, (usual, 10 * usual)) for _ in ("cold", "warm")]
        cells = " | ".join(f"{taken:.2g}" for taken in times)
        print(f"| {name} | {usual:,} {unit} | {cells} | {times[3] / times[1]:.1f}× |", flush=True)
