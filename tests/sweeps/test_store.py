"""Lazy and stored sweeps."""

import contextlib
import shutil
import subprocess
import sys
import time
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from reference import BOX, STABLE

import fuzzyfrac as ff

OVER = {"order_x1": np.linspace(0, 1, 40), "bias_x2": np.linspace(-1, 1, 50)}
CALL = {"model": STABLE, "initial": BOX, "steps": 70, "over": OVER}


def width(block):
    return (block.upper - block.lower).isel(t=-1).sel(r=0).rename("width")


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def expected():
    return ff.sweep(**CALL, reduce=width)


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_lazy(expected, scheduler):
    lazy = ff.sweep(**CALL, reduce=width, lazy=True)
    assert lazy.width.data.npartitions > 4
    xr.testing.assert_identical(lazy.compute(scheduler=scheduler), expected)
    xr.testing.assert_identical(
        ff.sweep(**CALL, keep=[-1], lazy=True).compute(), ff.sweep(**CALL, keep=[-1])
    )


def test_on_a_cluster_of_processes(expected, tmp_path):
    def reduce(block):
        return (block.upper - block.lower).isel(t=-1).sel(r=0).rename("width")

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        xr.testing.assert_identical(
            ff.sweep(**CALL, reduce=reduce, store=tmp_path / "run.zarr").load(), expected
        )
        assert all(client.run(lambda: "fuzzyfrac.sweeps.store" in sys.modules).values())
        xr.testing.assert_identical(ff.sweep(**CALL, reduce=reduce, lazy=True).compute(), expected)


def test_a_whole_result_is_stored_and_opens_in_plain_xarray(tmp_path):
    options = {"keep": [0, -1], "levels": 3}
    stored = ff.sweep(**CALL, **options, store=tmp_path)
    xr.testing.assert_identical(stored.load(), ff.sweep(**CALL, **options))
    xr.testing.assert_equal(xr.open_zarr(tmp_path).load(), stored)
    stored.to_netcdf(tmp_path / "copy.nc")


def test_a_killed_sweep_finishes_only_what_is_missing(expected, tmp_path):
    path = tmp_path / "run.zarr"
    script = (
        "from sweeps.test_store import *; "
        f"ff.sweep(**CALL, reduce=lambda b: time.sleep(0.3) or width(b), store={str(path)!r})"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[1]) as process:
        while len(list(path.glob("unfinished.blocks/[0-9]*"))) < 4:
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    with pytest.raises((FileNotFoundError, ValueError)):
        xr.open_zarr(path)
    points, done = [], len(list(path.glob("unfinished.blocks/[0-9]*")))

    def counted(block):
        points.append(block.diverged_at.size)
        return width(block)

    xr.testing.assert_identical(ff.sweep(**CALL, reduce=counted, store=path).load(), expected)
    assert sum(points[1:]) == 2000 - done * points[-1]  # The first call identifies `reduce`.
    points.clear()
    xr.testing.assert_identical(
        ff.sweep(**CALL, reduce=counted, store=path, workers=1).load(), expected
    )
    assert len(points) == 1


@pytest.fixture(scope="module", params=["finished", "unfinished"])
def store(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "run.zarr"
    calls = iter(range(3 if request.param == "unfinished" else 999))
    with contextlib.suppress(IndexError), dask.config.set(scheduler="synchronous"):
        ff.sweep(**CALL, reduce=lambda block: [width(block)][next(calls, None) is None], store=path)
    assert (path / "zarr.json").exists() == (request.param == "finished")
    return path


@pytest.mark.parametrize(
    "change",
    [
        {"model": STABLE.replace(bias_x1=0.2)},
        {"initial": ff.triangular(-1, BOX.center, 1)},
        {"steps": 71},
        {"over": OVER | {"bias_x2": np.linspace(-1, 2, 50)}},
        {"levels": 11},
        {"keep": [-1]},
        {"method": "zadeh"},
        {"reduce": None},
        {"reduce": lambda block: width(block).where(block.order_x1 < 1, 0)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_call_is_refused_and_changes_nothing(store, change):
    before = contents(store)
    with pytest.raises(ValueError, match=f"different {next(iter(change))}"):
        ff.sweep(**CALL | {"reduce": width} | change, store=store)
    assert contents(store) == before


def test_a_path_that_holds_something_else_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    xr.Dataset({"a": ("x", [1])}).to_zarr(tmp_path / "other.zarr", consolidated=False)
    before = contents(tmp_path)
    for path in (tmp_path, tmp_path / "notes.txt", tmp_path / "other.zarr"):
        with pytest.raises(ValueError, match="something other than a sweep"):
            ff.sweep(**CALL, store=path)
    assert contents(tmp_path) == before


def test_divergence_is_reported_again_on_reopening(tmp_path):
    for _ in range(2):
        with pytest.warns(ff.DivergenceWarning, match="1 of 2 runs"):
            ff.sweep(
                ff.Network(0, 0, 0, "identity"), 1, 9, {"weights_x1_x1": [1, 1e99]}, store=tmp_path
            )


def test_a_store_of_format_1_resumes(tmp_path):
    """One of its two blocks was written."""
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "sweep_v1", tmp_path / "run.zarr")
    call = (STABLE, BOX, 5, {"order": [0.2, 0.4, 0.6, 0.8]})
    xr.testing.assert_allclose(
        ff.sweep(*call, reduce=width, store=tmp_path / "run.zarr").load(),
        ff.sweep(*call, reduce=width),
    )


@pytest.mark.parametrize("option", [{"lazy": True}, {"store": "unused"}])
def test_a_missing_extra_is_named(monkeypatch, option):
    for name in ("fuzzyfrac.sweeps.lazy", "fuzzyfrac.sweeps.store"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, "dask.array", None)
    with pytest.raises(ImportError, match=r"fuzzyfrac\[dask\]"):
        ff.sweep(**CALL, **option)
