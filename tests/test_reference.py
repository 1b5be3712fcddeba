"""Each public name is in the reference, with a plain first line, its arguments and an example that runs."""

import doctest
import inspect
import multiprocessing
import os
import re
from pathlib import Path

import pytest

import safe_wrappers as sw

MODULES = (sw, sw.atari, sw.cluster, sw.crafter, sw.minecraft, sw.sb3)
PUBLIC = {
    f"{module.__name__}.{name}": value
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(value := getattr(module, name))
}
DOCUMENTED = [name for name, value in PUBLIC.items() if inspect.isclass(value) or inspect.isfunction(value)]
# tests/cluster runs these, on its cluster.
ON_RAY = [name for name in DOCUMENTED if ".cluster." in name]


def run_examples(name):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(PUBLIC[name], name, globs={}):
        runner.run(test)
    assert (runner.failures, runner.tries > 0) == (0, True)


def test_the_reference_has_every_public_name():
    page = (Path(__file__).parent.parent / "docs" / "reference.md").read_text()
    assert set(re.findall(r"^::: (\S+)", page, re.MULTILINE)) == {*PUBLIC, "safe_wrappers.errors"}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_it_has_a_first_line_and_describes_its_arguments(name):
    value = PUBLIC[name]
    assert value.__doc__.splitlines()[0].endswith(".")
    text = " ".join(kind.__doc__ or "" for kind in getattr(value, "__mro__", [value]))
    parameters = inspect.signature(value).parameters.values()
    named = [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    assert [word for word in named if not re.search(rf":(param|ivar) {word}:|`{word}`", text)] == []


@pytest.mark.parametrize("name", [name for name in DOCUMENTED if name not in ON_RAY])
def test_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if PUBLIC[name] is sw.Human:
        # A program prints its link once, and is known by this key. An earlier test may have had the link printed.
        monkeypatch.setattr(multiprocessing.current_process(), "authkey", os.urandom(32))
        monkeypatch.setattr("safe_wrappers.human.connection._held", {})
    run_examples(name)
