import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
ARGUMENTS = {
    "guard_your_script.py": "--steps 100",
    "continuous_actions.py": "--steps 1500",
    "pong.py": "--steps 100 --labels 2000",
    "space_invaders.py": "--steps 1000",
    "road_runner.py": "--steps 100",
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_the_example_trains_without_a_catastrophe(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name, *ARGUMENTS[name].split()])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    last_line = capsys.readouterr().out.splitlines()[-1]
    assert re.match(r"0 catastrophes, [1-9]|[1-9]\d* steps off the cliff were blocked", last_line)
