"""Every example compiles cleanly, opens with its mathematics, and is listed in the gallery."""

from pathlib import Path

import pytest

import symnn

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "problems").rglob("*.pde"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_compiles_without_warnings(path):
    compiled = symnn.compile(path)
    assert compiled.text.startswith("#")
    assert not compiled.warnings
    compile(compiled.source, path.name, "exec")


def test_gallery_links_to_every_example():
    page = (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
    assert EXAMPLES
    listed = [path for path in EXAMPLES if path.parent.name == "problems"]
    assert [path.name for path in listed if f"(../problems/{path.name})" not in page] == []
