"""The package's shape: its layers, what each keeps private, and its types."""

import ast
import re
from pathlib import Path

import fuzzyfrac as ff

PACKAGE = Path(ff.__file__).parent
SOURCES = {path: path.read_text(encoding="utf-8") for path in sorted(PACKAGE.rglob("*.py"))}
NODES = [(path, node) for path, text in SOURCES.items() for node in ast.walk(ast.parse(text))]
NAMEDTUPLES = {"_replace", "_asdict", "_fields", "_make"}


def layer_of(path):
    return path.relative_to(PACKAGE).with_suffix("").parts[0]


def test_imports_follow_the_architecture_page():
    page = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?`) \|", page.partition("## Layers")[2].split("\n## ")[0], re.M)
    layers = [*re.findall(r"\w+", " ".join(rows)), "__init__"]
    for path, node in NODES:
        depth = len(path.relative_to(PACKAGE).parts)
        if isinstance(node, ast.ImportFrom) and node.level == depth and node.module:
            assert layers.index(node.module.split(".")[0]) < layers.index(layer_of(path)), path
            assert not any(re.match("_[a-z]", x.name, re.I) for x in node.names), path


def test_no_package_reads_anothers_private_attributes():
    def is_own(node):
        return isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")

    owned = set()
    for path, node in NODES:
        if isinstance(node, ast.FunctionDef):
            owned.add((layer_of(path), node.name))
        elif isinstance(node, ast.Attribute) and is_own(node):
            owned.add((layer_of(path), node.attr))
    strangers = {
        (path.name, node.attr)
        for path, node in NODES
        if isinstance(node, ast.Attribute) and re.fullmatch("_[a-z].*", node.attr, re.I)
        if (layer_of(path), node.attr) not in owned and node.attr not in NAMEDTUPLES
        if path.name != "compiler.py"  # It is there to know Numba's.
    }
    assert strangers == {("traced.py", "_getframe")}


def test_one_file_knows_numbas_internals():
    importers = {
        path.name for path, text in SOURCES.items() if re.search(r"(from|import) numba", text)
    }
    assert importers == {"compiler.py"}


def test_any_is_rare():
    text = "".join(SOURCES.values())
    assert len(re.findall(r"\bAny\b", text)) < 5 * text.count("\n") / 1000
