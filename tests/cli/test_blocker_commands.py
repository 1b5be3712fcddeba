import shutil

import pytest
from worlds import Ledge, Tape, never, record

import safe_wrappers as sw
from safe_wrappers.blocker.fitting import NETWORKS
from safe_wrappers.cli import blockers, main


def test_the_networks_on_offer_exist():
    assert tuple(NETWORKS) == blockers.NETWORKS


def test_fit_merges_logs_and_evaluate_keeps_training_labels_apart(tmp_path, command):
    for seed, name in enumerate("abc"):
        record(env := Ledge(), env.rule, tmp_path / name, 600, seed)
    count = len(sw.read_labels(tmp_path / "a", tmp_path / "b"))
    assert f"Learned from {count:,} labels" in command("fit", tmp_path / "a", tmp_path / "b", "--threshold", 0.05)
    assert sw.Blocker.load(tmp_path / "a").threshold == 0.05
    fresh, trained = command("evaluate", tmp_path / "a", tmp_path / "c").splitlines()
    assert fresh.startswith(f"0 of {sw.read_labels(tmp_path / 'c').blocked.sum()} catastrophic")
    assert "training labels" in trained


def test_fit_names_what_is_missing(tmp_path, command):
    assert "no label log" in command("fit", tmp_path / "missing", status=1)
    record(Tape(), never, tmp_path, 50)
    assert "Too few catastrophes" in command("fit", tmp_path, status=1)


def test_a_blocker_that_fails_its_test_does_not_replace_the_working_one(ledge_run, tmp_path, command):
    stored = shutil.copytree(ledge_run, tmp_path / "run") / "blocker" / "blocker.safetensors"
    working = stored.read_bytes()
    for threshold, cause in ((1, "missed"), (0, "blocked 100.0% of safe actions")):
        assert f"failed its test: it {cause}" in command("fit", tmp_path / "run", "--threshold", threshold, status=1)
        assert stored.read_bytes() == working
    command("fit", tmp_path / "run", "--threshold", 1, "--force")
    assert sw.Blocker.load(stored).threshold == 1


def test_own_features_are_named_on_the_command_line(ledge_run, tmp_path, command):
    command("fit", ledge_run, "--out", tmp_path, "--features", "numpy:cbrt")
    assert "features of your own (cbrt)" in command("evaluate", ledge_run, "--blocker", tmp_path, status=1)
    assert command("evaluate", ledge_run, "--blocker", tmp_path, "--features", "numpy:cbrt").startswith("0 of")


@pytest.mark.parametrize(
    ("words", "stage"), [(["fit"], "Training"), (["evaluate"], "Judging labels"), (["review", "--list"], "Training")]
)
def test_long_work_shows_its_progress_on_a_terminal_alone(words, stage, ledge_run, tmp_path, capsys, monkeypatch):
    run, outputs = shutil.copytree(ledge_run, tmp_path / "run"), []
    monkeypatch.setenv("TERM", "xterm")
    for terminal in "01":
        monkeypatch.setenv("TTY_COMPATIBLE", terminal)
        main([words[0], str(run), *words[1:]])
        outputs.append(capsys.readouterr())
    piped, shown = outputs
    assert stage in shown.err and not piped.err
    assert piped.out == shown.out
