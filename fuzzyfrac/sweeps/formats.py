"""What a store's format version decides. The rest is the same for every version."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping

import xarray as xr

from ..failures import Failures
from ..threads import Pool
from .chunks import Chunks
from .folder import Folder, Pen
from .job import Job


class Format(ABC):
    """A store whose description fits this call. Constructing one refuses any other call."""

    omits_blank_chunks = False
    is_sound = True  # Whether all is well apart from the blocks.

    def __init__(
        self, job: Job, folder: Folder, template: xr.Dataset, names: Mapping[Hashable, str]
    ) -> None:
        self.job, self.folder = job, folder
        self.template = template.head(dict.fromkeys(job.grid.sizes, 1))  # Workers get a copy.
        shapes = {name: x.shape[len(job.shape) :] for name, x in template.data_vars.items()}
        self.chunks = Chunks(folder, names, shapes, job.grid, job.shape)

    @abstractmethod
    def trusted(self, numbers: list[int], pool: Pool) -> list[int]:
        """Those of the written blocks that need no computing. It may still refuse the call."""

    def mend(self, pen: Pen) -> None:  # noqa: B027
        """Write again what makes `is_sound` false."""

    def adopt(self, pen: Pen) -> None:  # noqa: B027
        """Record this call as the store's maker, before it adds blocks."""

    @staticmethod
    @abstractmethod
    def marker(failures: Failures) -> str: ...

    @abstractmethod
    def read_marker(self, text: str) -> Failures:
        """A damaged marker raises a ValueError."""

    @abstractmethod
    def finished_manifest(self, failures: Failures) -> str: ...

    @abstractmethod
    def failures(self) -> Failures:
        """Of a store that was finished when it was opened."""


def refusal(folder: Folder, difference: str, detail: str = "") -> ValueError:
    article = "" if difference.endswith("s") else "a "
    return ValueError(
        f"{folder} holds a sweep with {article}different {difference}{detail}. Repeat the call "
        f"that made it, or choose a new path. {how_to_read(folder)}"
    )


def how_to_read(folder: Folder) -> str:
    if folder.is_finished():
        return "The store is untouched, and xarray.open_zarr reads it."
    return (
        "The store is untouched. To read its finished blocks with xarray.open_zarr, rename "
        "unfinished.json to zarr.json in a copy of it."
    )
