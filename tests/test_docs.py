"""The examples in the docs run, each page's in order."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace, skipped_count = {}, 0
    for code in examples(page):
        if "onnx" in code and find_spec("onnxruntime") is None:
            skipped_count += 1
        else:
            exec(compile(code, page.name, "exec"), namespace)
    if skipped_count:
        pytest.skip(
            f"onnxruntime is not installed: {skipped_count} ONNX example(s) were skipped, and the others passed"
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
