"""Warnings that a block gives in another process, held so that they can be sent to the caller."""

import os
import platform
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..failures import DivergenceWarning, ToleranceWarning

Held = list[tuple[str, type[Warning]]]
_THREAD = threading.local()


def this_process() -> str:
    return f"{platform.node()} {os.getpid()}"


@contextmanager
def held_warnings(caller: str) -> Iterator[Held]:
    """In the caller's own process, it holds nothing.

    `warnings.catch_warnings` would not do: it is for all threads, and a worker runs several.
    """
    held: Held = []
    if caller != this_process():
        if not isinstance(warnings.showwarning, _Holder):
            warnings.showwarning = _Holder(warnings.showwarning)
        for category in (DivergenceWarning, ToleranceWarning):  # The caller's filters decide.
            warnings.simplefilter("always", category)
        _THREAD.held = held
    try:
        yield held
    finally:
        _THREAD.held = None


@dataclass
class _Holder:
    show: Callable[..., None]

    def __call__(
        self, message: Warning | str, category: type[Warning], *place: object, **more: object
    ) -> None:
        if getattr(_THREAD, "held", None) is None:
            self.show(message, category, *place, **more)
        else:
            _THREAD.held.append((str(message), category))
