import re
from pathlib import Path

import pytest

import safe_wrappers as sw

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPETS = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL), 1)
}
# test_cluster.py runs this one, on its cluster.
ON_RAY = "ecosystem.md-1"


@pytest.mark.parametrize("name", [name for name in SNIPPETS if name != ON_RAY])
def test_the_snippet_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(SNIPPETS[name], scope := {})
    assert "sw" in scope


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text()
    modules = (sw, sw.atari, sw.sb3, sw.cluster, sw.minecraft, sw.crafter)
    assert [name for module in modules for name in module.__all__ if not re.search(rf"`(\w+\.)?{name}\b", page)] == []
