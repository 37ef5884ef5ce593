"""Many searches at once, so that one call in NumPy serves them all.

A search asks about a few points at a time, and then each call costs far more than its points do.
Here each search waits in a thread of its own until all have asked. So the batches are always the
same, and so are the results.
"""

from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

import numpy as np

from ..checks import Floats, Integers
from ..threads import Pool

Result = TypeVar("Result")
Function = Callable[[Floats, Integers], Floats]  # Of points, and the row that each belongs to.
Ask = Callable[[Function, Floats], Floats]


def in_lockstep(search: Callable[[Ask, Pool], Result], count: int, pool: Pool) -> list[Result]:
    """`search(ask, pool)` for so many rows, where `ask` calls a function on that row's points."""
    if count == 1:
        return [search(lambda function, x: function(x, np.zeros(len(x), np.int64)), pool)]
    rows = range(count)
    questions = {row: SimpleQueue[tuple[Function, Floats] | None]() for row in rows}
    answers = {row: SimpleQueue[Floats | None]() for row in rows}

    def run(row: int) -> Result:
        def ask(function: Function, points: Floats) -> Floats:
            questions[row].put((function, points))
            if (answer := answers[row].get()) is None:
                raise CancelledError
            return answer

        try:
            with np.errstate(all="ignore"):
                return search(ask, pool.part(1 / count, workers=1))
        finally:
            questions[row].put(None)

    with ThreadPoolExecutor(count) as executor:
        try:
            futures, active = [executor.submit(run, row) for row in rows], list(rows)
            while asked := {row: x for row in active if (x := questions[row].get())}:
                active = list(asked)
                for function in dict.fromkeys(f for f, _ in asked.values()):
                    own = {row: points for row, (f, points) in asked.items() if f == function}
                    sizes = [*map(len, own.values())]
                    values = function(np.concatenate([*own.values()]), np.repeat([*own], sizes))
                    for row, part in zip(own, np.split(values, np.cumsum(sizes)), strict=False):
                        answers[row].put(part)
        finally:  # After an error or Ctrl-C, this ends the searches that are left.
            for queue in answers.values():
                queue.put(None)
    return [future.result() for future in futures]
