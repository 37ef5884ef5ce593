"""Threads that share a job, its progress bar, and its cancellation."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, Self

import numba
from threadpoolctl import ThreadpoolController

from .checks import flag, whole_number

QUIET_SECONDS = 1.0  # A shorter job shows no bar unless asked to.
_BLAS_LIMIT = threading.Lock()


class Progress:
    """The fraction done of one call by a user."""

    def __init__(self, shown: bool | None, label: str) -> None:
        self.cancelled = False
        self._label, self._done, self._lock = label, 0.0, threading.Lock()
        self._bar: Any = None
        self._quiet = {None: QUIET_SECONDS, True: 0.0, False: float("inf")}[shown]
        self._last_report = time.monotonic()

    def advance(self, fraction: float) -> None:
        if self.cancelled:
            raise CancelledError
        with self._lock:
            self._done = min(1.0, self._done + fraction)
            # Work reports often. A long silence is the compiler's, and does not make a run long.
            previous, self._last_report = self._last_report, time.monotonic()
            self._quiet -= min(self._last_report - previous, 0.1)
            if self._bar is not None:
                self._bar.update(self._done - self._bar.n)
            elif self._quiet <= 0:
                from tqdm.auto import tqdm  # Slow to import, and most runs are short.

                layout = "{l_bar}{bar}| {elapsed}<{remaining}"
                self._bar = tqdm(desc=self._label, total=1.0, initial=self._done, bar_format=layout)

    def close(self, finished: bool) -> None:
        if self._bar is not None:
            self._bar.update((1.0 - self._bar.n) * finished)
            self._bar.close()


class Pool:
    """Up to `workers` threads, working on a share of what a progress bar shows."""

    def __init__(self, workers: int, progress: Progress, share: float = 1.0) -> None:
        self.workers, self._progress, self._share = workers, progress, share

    @classmethod
    def create(cls, workers: Any = None, progress: Any = False, label: str = "") -> Self:
        """A pool from a user's `workers` and `progress` arguments. Use it in a `with` block."""
        count = usable_cores() if workers is None else whole_number("workers", workers, 1, 4096)
        return cls(count, Progress(None if progress is None else flag("progress", progress), label))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: Any, *_: Any) -> None:
        self._progress.close(finished=error is None)

    def part(self, share: float, workers: int | None = None) -> Pool:
        """The pool for a piece of this job."""
        return Pool(workers or self.workers, self._progress, self._share * share)

    def report(self, fraction: float) -> None:
        """Count work as done. This is also where a cancelled thread stops."""
        self._progress.advance(self._share * fraction)

    def each(
        self, work: Callable[[Any, int], None], items: Sequence[Any], threads: int | None = None
    ) -> None:
        """Call `work(item, thread_number)` on every item."""
        threads = min(threads or self.workers, len(items))
        queue = iter(items)

        def serve(thread: int) -> None:
            try:
                for item in queue:
                    work(item, thread)
                    self.report(0.0)
            except CancelledError:
                if threads == 1:
                    raise
            except BaseException:
                self._progress.cancelled = True
                raise

        if threads <= 1:
            return serve(0)
        # A pool of its own for each job: one that outlived it would hang in a forked child.
        with ThreadPoolExecutor(threads - 1) as executor:
            try:
                helpers = [executor.submit(serve, thread) for thread in range(1, threads)]
                serve(0)
                for helper in helpers:
                    helper.result()
            except BaseException:
                self._progress.cancelled = True
                raise
        self.report(0.0)


def usable_cores() -> int:
    return int(numba.config.NUMBA_DEFAULT_NUM_THREADS)  # type: ignore[attr-defined]


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """A block in which BLAS leaves the cores to the engine's own threads.

    The limit is global, so only one thread at a time sets it. Two could restore each other's.
    """
    if not _BLAS_LIMIT.acquire(blocking=False):
        yield
        return
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        _BLAS_LIMIT.release()


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401 (SciPy has a BLAS of its own, which must be loaded to be found)

    return ThreadpoolController()
