"""Do something for each block: on this machine's threads, or on the user's Dask scheduler."""

import threading
import uuid
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import dask.base
import dask.local
import dask.multiprocessing
import dask.threaded

from ..threads import Pool
from .remote import Held, held_warnings, this_process

Result = TypeVar("Result")
Task = Callable[[int, Pool], Result]


def each_block(
    task: Task[Result],
    numbers: Sequence[int],
    pool: Pool,
    count_done: Callable[[], int] = lambda: 0,
) -> list[Result]:
    """A cluster does not report progress, so `count_done` is asked for it."""
    scheduler = dask.base.get_scheduler() if numbers else None
    if scheduler in (None, dask.threaded.get):
        # Dask's threads would run on after an error or Ctrl-C, and hang in a forked child.
        return pool.map(task, numbers, len(numbers))
    if scheduler is dask.local.get_sync:
        return pool.part(1.0, workers=1).map(task, numbers, 1)
    stop, first = threading.Event(), count_done()

    def watch() -> None:
        reported = first
        while not stop.wait(max(0.1, reported * 1e-5)):
            count = count_done()
            pool.report((count - reported) / len(numbers))
            reported = count

    shared, workers = f"sweep-{uuid.uuid4().hex}", pool.workers if len(numbers) == 1 else 1
    caller, keys = this_process(), [(f"block-{shared}", number) for number in numbers]
    tasks: dict[Hashable, object] = {key: (_alone, shared, key[1], workers, caller) for key in keys}
    options = {"num_workers": pool.workers} if scheduler is dask.multiprocessing.get else {}
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        outcomes = scheduler({shared: task, **tasks}, keys, **options)
    finally:
        stop.set()
        watcher.join()
    for message, category in dict.fromkeys(warning for _, held in outcomes for warning in held):
        warnings.warn(message, category, stacklevel=4)
    return [result for result, _ in outcomes]


def _alone(task: Task[Result], number: int, workers: int, caller: str) -> tuple[Result, Held]:
    with held_warnings(caller) as held:
        return task(number, Pool.create(workers)), held
