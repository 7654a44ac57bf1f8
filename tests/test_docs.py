"""Runs the examples of the README and the manual: each page's in order, in an empty folder."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
# The guide and the tutorials mix Python with commands; test_tutorials.py follows them.
MANUAL = {*ROOT.glob("docs/*.md")} - {ROOT / "docs/guide.md", *ROOT.glob("docs/tutorial-*.md")}
PAGES = [ROOT / "README.md", *sorted(MANUAL)]


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if PYTHON_BLOCK.search(read(page))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, variables = read(page), {"__name__": "__main__"}
    for block in PYTHON_BLOCK.finditer(text):
        # Leading blank lines make a traceback point at the right line of the page.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, page, "exec"), variables)
