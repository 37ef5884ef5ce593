"""The manual's code runs, and its claims about the package hold."""

import inspect
import re
import runpy
import sys
from pathlib import Path

import pytest
import xarray as xr

import fuzzyfrac as ff

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_of(page):
    return "\n".join(
        re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    )


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page):
    names = {"__name__": "page"}
    exec(compile(code_of(page), page, "exec"), names)
    assert names["ff"] is ff


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")([^)"]+)', page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            # As GitHub makes them: without punctuation.
            anchors = [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
            assert anchor in anchors, link


@pytest.mark.slow
@pytest.mark.parametrize(
    "script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.stem
)
def test_an_example_draws_its_picture(script):
    runpy.run_path(str(script))
    assert Path(f"{script.stem}.png").stat().st_size > 10_000


@pytest.mark.slow
def test_the_figures_are_reproduced(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "figures")
    monkeypatch.setattr(sys, "argv", ["reproduce.py", "--out", "new/folder"])
    runpy.run_path(str(ROOT / "figures" / "reproduce.py"), run_name="__main__")
    pictures = {
        f"{name}.{kind}"
        for name in ("figure_3", "figure_4", "figure_6", "training")
        for kind in ("png", "pdf")
    }
    assert {path.name for path in Path("new/folder").iterdir()} == {"envelopes.nc", *pictures}
    assert xr.load_dataset("new/folder/envelopes.nc").lower.shape == (36, 2, 101)
    assert re.search(
        r"published.*\npersistence.*\nAdam.*\nleast squares +0\.000", capsys.readouterr().out
    )


def test_the_reference_has_every_name_with_its_signature():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    public = {f"ff.{name}": getattr(ff, name) for name in ff.__all__}
    public |= {f"ff.plot.{name}": getattr(ff.plot, name) for name in ff.plot.__all__}
    for name, value in public.items():
        if name.endswith("Warning"):
            assert f"`{name}`" in reference
        elif callable(value):
            bare = [
                p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()
            ]
            assert f"`{name}{inspect.Signature(bare)}`" in reference
