"""How a store knows a function."""

import importlib.util
import itertools
import linecache
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from fuzzyfrac.sweeps.digests import digest
from fuzzyfrac.sweeps.functions import doubts, edited, identify, unchanged
from fuzzyfrac.sweeps.spelling import BYTECODE, SOURCE, spellings

IMPORTS = """
import dataclasses, functools, logging, operator, pathlib, threading, types
import numba, numpy as np, pandas as pd, scipy.interpolate, xarray as xr, fuzzyfrac as ff
"""
# Each defines f, in which the number stands for something that a user may edit.
HOLDERS = [
    "def f(x): return x > {}",
    "f = lambda x: x > {}",
    "g, f = lambda x: x, lambda x: x > {}",
    "def f(x): return [y > {} for y in x]",
    "def f(x): return x in {{'a', 'b', 'c', {}}}",
    "def f(x): return x.sum(axis{}=0)",
    "def f(x, limit={}, log=[]): log.append(x); return x > limit",
    "def f(x, *, limit={}): return x > limit",
    "def g(x): return x > {}\ndef f(x): return g(x) or f(x)",
    "def make(limit): return lambda x: x > limit\nf = make({})",
    "def f(x): return x > f.limit\nf.limit = {}",
    "f = functools.partial(lambda limit, log, x: x > limit, {}, [])",
    "f = functools.partial(np.clip, min={})",
    "f = operator.methodcaller('isel', t={})",
    "f = dict(a={}).get",
    "@functools.cache\ndef f(x): return x > {}",
    "@numba.njit\ndef f(x): return x > {}",
    "a = {}\n@numba.vectorize\ndef f(x): return x > a",
    "f = np.frompyfunc(lambda x: x > {}, 1, 1)",
    "f = np.vectorize(lambda x: x > {})",
    "class C:\n def __call__(self, x): return self.g(x)\n def g(self, x): return x > {}\nf = C()",
    "class C:\n limit = {}\n def g(self, x): return x > self.limit\nf = C().g",
    "class C:\n @staticmethod\n def g(x): return x > {}\nf = lambda x: C.g(x)",
    "class C:\n @property\n def a(self): return {}\nc = C()\nf = lambda x: c.a",
    "@dataclasses.dataclass(slots=True)\nclass C:\n a: int\nc = C({})\nf = lambda x: c.a",
    *(
        f"a = {value}\ndef f(x): return a"
        for value in [
            "{}",
            "'name {}'",
            "np.float32({})",
            "[0, {}]",
            "[np.zeros(2), (0, [{}])]",
            "{{'x', 'y', 'z', {}}}",
            "dict(limit={}, lock=threading.Lock(), log=logging.getLogger())",
            "{{i: i * {} for i in range(99)}}",
            "np.r_[np.zeros(9999), {}, np.zeros(9999)]",
            "np.ma.masked_equal([1, 2], {})",
            "slice({})",
            "pathlib.Path('{}.csv')",
            "pd.Timestamp(2020, 1, {})",
            "pd.Series([0], index=[{}])",
            "pd.DataFrame(dict(a=['x'], b=[{}]))",
            "xr.DataArray([0], dict(t=[{}]))",
            "xr.Dataset(dict(a=('t', [{}])))",
            "types.SimpleNamespace(limit={})",
            "scipy.interpolate.CubicSpline([0, 1, 2], [0, {}, 0])",
            "ff.triangular(0, 0, {})",
            "ff.Network(0, {}, 0.5)",
        ]
    ),
]


@pytest.fixture
def load(tmp_path, monkeypatch):
    numbers = itertools.count()

    def load(text, name="script"):
        path = tmp_path / f"{next(numbers)}.py"
        path.write_text(IMPORTS + textwrap.dedent(text))
        spec = importlib.util.spec_from_file_location(name, path)
        monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module

    return load


def changes(first, second):
    return edited(first, second) + doubts(first, second)


@pytest.mark.parametrize("text", HOLDERS)
def test_an_edit_shows_and_a_move_does_not(load, text):
    texts = [text.format(1), "# A comment.\n\n" + text.format(1), text.format(2)]
    first, moved, other = (identify({"f": load(x).f}) for x in texts)
    assert moved == first
    assert changes(first, other)


def test_a_new_process_gives_the_same_identities():
    script = IMPORTS + (
        "from fuzzyfrac.sweeps.functions import identify\n"
        f"for text in {HOLDERS!r}: exec(text.format(1)); print(identify(dict(f=f)))"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | seed)
        for seed in ({"PYTHONHASHSEED": "1"}, {"PYTHONHASHSEED": "2"})
    )
    assert first == second
    assert len(first.splitlines()) == len(HOLDERS)


def test_names_comments_and_layout_do_not_count(load):
    first = load("def f(x):\n    if x: return max(x, 1)").f
    second = load('''
        def g(x: float) -> float:
            """Some words."""
            if x:  # More words.
                return max(
                    x,
                    1,
                )
        ''').g
    assert not changes(identify({"f": first}), identify({"f": second}))


def test_the_users_own_modules_are_followed(load):
    def identity(limit):
        load(f"LIMIT = {limit}\nUNUSED = {limit}", "settings")
        return identify({"f": load("import settings\ndef f(x): return x > settings.LIMIT").f})

    assert changes(identity(1), identity(2)) == ["f > settings.LIMIT"]


def test_logs_and_counters_are_no_constants(load):
    module = load("""
        rare, count, state = [], 0, {"calls": 0, "limit": 1}
        def f(x):
            global count
            count += 1
            state["calls"] += 1
            if x > state["limit"]:
                rare.append(x)
        """)
    before = identify({"f": module.f})
    module.f(0)
    stored = unchanged(before, identify({"f": module.f}))
    module.f(5)
    assert not changes(stored, identify({"f": module.f}))
    module.state["limit"] = 2
    assert changes(stored, identify({"f": module.f})) == ["f > state['limit']"]


def test_a_file_edited_after_it_ran_is_not_believed(load):
    module = load("def f(x): return x > 1")
    with open(module.__file__, "w") as file:
        file.write(IMPORTS + "def f(x): return x > 22")
    linecache.clearcache()
    assert list(spellings(module.f)) == [BYTECODE]


def test_another_python_is_matched_by_the_source(load):
    now = identify({"f": load("f = lambda x: x > 1").f})
    source = now["code"]["f"][SOURCE]
    for code, is_edited, is_doubted in [
        ({SOURCE: source}, False, False),
        ({SOURCE: "other"}, True, True),
        ({}, False, True),
    ]:
        stored = {"code": {"f": {"bytecode cpython-399": "other", **code}}, "constants": {}}
        assert (bool(edited(stored, now)), bool(doubts(stored, now))) == (is_edited, is_doubted)


@given(arrays(float, (2, 3)), arrays(float, (2, 3)))
def test_arrays_share_a_digest_when_they_are_equal(first, second):
    assert digest(first) == digest(np.asfortranarray(first).astype(">f8"))
    assert (digest(first) == digest(second)) == np.array_equal(first, second, equal_nan=True)
