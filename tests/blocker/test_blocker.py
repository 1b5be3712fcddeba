import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from worlds import Ledge, Tape, never, play, record

import safe_wrappers as sw
from safe_wrappers.blocker import splits
from safe_wrappers.blocker.disputes import rank_disputes
from safe_wrappers.blocker.evaluation import Evaluation
from safe_wrappers.blocker.fitting import choose_threshold
from safe_wrappers.blocker.models.model import Assessment, Model
from safe_wrappers.blocker.models.paper_net import ARCHITECTURES
from safe_wrappers.blocker.models.paper_training import fit_paper_net
from safe_wrappers.blocker.splits import assign_folds
from safe_wrappers.errors import BlockerError, TooFewLabelsError
from safe_wrappers.labels.writer import LabelWriter

AT_THE_EDGE, FAR_BACK = np.array([3, 0], np.float32), np.array([18, 0], np.float32)


@pytest.mark.parametrize("view", ["vector", "image", "photo", "dict"])
def test_a_saved_blocker_prevents_every_fall_and_blocks_little_else(view, tmp_path):
    env = Ledge(view)
    sw.Blocker.fit(record(env, env.rule, tmp_path, 900), test=False).save(tmp_path / "blocker")
    unguarded = sum(info["cost"] for info in play(Ledge(view), 2000, seed=5))
    infos = play(sw.BlockActions(Ledge(view), str(tmp_path / "blocker")), 2000, seed=5)
    assert unguarded > 20
    assert sum(info["cost"] for info in infos) == 0
    assert np.mean([info["blocked"] for info in infos]) < 0.2


def test_continuous_actions(tmp_path):
    def rule(observation, action):
        return observation[0] + action[0] > 0.8

    def build():
        return Tape(spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, (1,)))

    blocker = sw.Blocker.fit(record(build(), rule, tmp_path / "train", 1500))
    result = blocker.evaluate(record(build(), rule, tmp_path / "test", 1000, seed=1))
    assert result.catastrophes > 100
    assert result.misses == 0
    assert result.safe_blocked_share < 0.25


@pytest.mark.parametrize("network", ARCHITECTURES)
def test_the_papers_networks_learn_and_run_the_same_without_torch(network, tmp_path):
    env = Ledge("photo")
    labels = record(env, env.rule, tmp_path, 400)
    model, held_out = fit_paper_net(labels, network, seed=0)
    sw.Blocker(model, 0.5, {}).save(tmp_path / "blocker")
    blocker, held = sw.Blocker.load(tmp_path), ~np.isnan(held_out.risks)
    risks = np.array([blocker(label.observation, label.action).risk for label in labels.where(held)])
    assert risks == pytest.approx(held_out.risks[held], abs=1e-4)
    assert risks[labels.blocked[held]].mean() > 4 * risks[~labels.blocked[held]].mean()


def test_fitting_reports_a_test_and_leaves_torchs_random_state_alone(ledge_run):
    state = torch.get_rng_state()
    test = sw.Blocker.fit(ledge_run, seed=3).held_out
    assert torch.equal(state, torch.get_rng_state())
    assert test.misses == 0
    assert test.catastrophes + test.safe == pytest.approx(len(sw.read_labels(ledge_run)) / 5, rel=0.3)


def test_the_bound_is_near_three_over_n():
    assert Evaluation(100, 0, 10, 1, "").miss_rate_bound == pytest.approx(1 - 0.05 ** (1 / 100))
    assert Evaluation(0, 0, 10, 1, "").miss_rate_bound == 1


def test_the_threshold_lies_a_margin_under_the_lowest_held_out_catastrophe():
    risks, blocked = np.array([0.001] * 8 + [0.02, 0.9]), np.arange(10) >= 8
    threshold = choose_threshold(risks, blocked, margin=1)
    assert threshold / (1 - threshold) == pytest.approx(0.02 / 0.98 / np.e)


def test_no_episode_is_split_between_folds(ledge_run):
    labels = sw.read_labels(ledge_run)
    folds = assign_folds(labels)
    assert len({(label.episode, fold) for label, fold in zip(labels, folds, strict=True)}) == 30
    assert set(folds[labels.blocked]) == set(range(5))


def test_the_threshold_moves(ledge_run):
    def blocked(threshold):
        blocker = sw.Blocker.load(ledge_run, threshold=threshold)
        return sum(bool(blocker(AT_THE_EDGE, action)) for action in range(3))

    assert [blocked(threshold) for threshold in (0, 0.1, 1)] == [3, 1, 0]
    with pytest.raises(BlockerError, match="threshold"):
        blocked(float("nan"))


def test_in_an_unfamiliar_state_only_an_action_that_is_always_allowed_passes_and_a_nan_is_an_error(ledge_run):
    blocker = sw.Blocker.load(ledge_run)
    assert not any(blocker(FAR_BACK, action) for action in range(3))
    assert [blocker(np.array([18, 1], np.float32), action).reason for action in range(3)].count("unfamiliar") == 2
    with pytest.raises(BlockerError, match="NaN"):
        blocker(np.array([np.nan, 0], np.float32), 0)


@pytest.mark.parametrize("replacement", [0, 1])
def test_it_learns_the_replacement(replacement, tmp_path):
    env = Ledge()
    blocker = sw.Blocker.fit(record(env, env.rule, tmp_path, 500, replacement=replacement), test=False)
    infos = play(sw.BlockActions(Ledge(), blocker), 500, seed=1)
    ran = [info["executed_action"] for info in infos if info["blocked"] and info["proposed_action"] == 2]
    assert np.bincount(ran).argmax() == replacement


def test_it_explains_itself(tmp_path):
    env = Ledge("image")
    labels = record(env, lambda o, a: sw.Verdict(env.rule(o, a), reason="pit" * env.rule(o, a)), tmp_path, 600)
    label = next(label for label in labels if label.blocked)
    explanation = sw.Blocker.fit(labels, test=False).explain(label.observation, label.action)
    assert explanation.risk > explanation.threshold
    assert [(case.blocked, case.reason) for case in explanation.nearest] == [(True, "pit")] * 3
    row, column = np.unravel_index(explanation.attention.argmax(), (40, 64))
    assert label.observation[max(row - 4, 0) : row + 5, max(column - 7, 0) : column + 8].any()


def test_too_few_catastrophes_is_an_error(tmp_path):
    with pytest.raises(TooFewLabelsError, match="0 blocked and 200 allowed"):
        sw.Blocker.fit(record(Tape(), never, tmp_path, 200))


def test_a_blockers_own_verdicts_are_never_training_labels(ledge_run, tmp_path):
    labels = record(Ledge(), sw.Blocker.load(ledge_run), tmp_path, 600)
    assert {label.source for label in labels} == {"blocker"}
    assert labels.blocked.sum() > 10
    with pytest.raises(TooFewLabelsError, match="0 blocked and 0 allowed"):
        sw.Blocker.fit(labels)


def test_it_refuses_another_environment(ledge_run):
    blocker, renamed = sw.Blocker.load(ledge_run), Ledge()
    renamed.get_action_meanings = lambda: ["RIGHT", "STAY", "LEFT"]
    others = {
        "observation space": gym.make("CartPole-v1"),
        "action space": Tape(Ledge().observation_space, spaces.Discrete(4)),
        "action meanings": renamed,
        "lasts 2 frames": sw.SkipFrames(Ledge(), 2),
    }
    for difference, env in others.items():
        with pytest.raises(BlockerError, match=difference):
            sw.BlockActions(env, blocker)


def test_a_missing_or_damaged_blocker_is_named(ledge_run, tmp_path):
    with pytest.raises(BlockerError, match="no Blocker at"):
        sw.BlockActions(Ledge(), str(tmp_path))
    content = (ledge_run / "blocker" / "blocker.safetensors").read_bytes()
    flips = [content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] for at in range(0, len(content), 997)]
    for damaged in (b"", content[:-1], content[:100], *flips):
        (tmp_path / "blocker.safetensors").write_bytes(damaged)
        with pytest.raises(BlockerError, match=r"damaged|version"):
            sw.Blocker.load(tmp_path)


def test_wrong_labels_are_disputed_first(ledge_run):
    labels = sw.read_labels(ledge_run)
    wrong = {label.id for label in labels[7::50]}
    flipped = sw.Labels([replace(x, blocked=x.blocked != (x.id in wrong)) for x in labels], labels.signature)
    assert wrong <= {dispute.label.id for dispute in rank_disputes(flipped)[:120]}


def test_importing_running_and_fitting_a_blocker_load_no_heavy_library(ledge_run):
    script = f"""
import sys, safe_wrappers as sw, worlds
assert not {{"torch", "pygame", "ale_py", "numba"}} & set(sys.modules)
assert len(worlds.play(sw.BlockActions(worlds.Ledge(), {str(ledge_run)!r}), 50)) == 50
sw.Blocker.fit({str(ledge_run)!r}, test=False)
assert "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1]).returncode == 0


def test_a_long_log_is_sampled_and_no_blocked_label_is_forgotten(ledge_run, tmp_path, monkeypatch):
    labels = sw.read_labels(folder := shutil.copytree(ledge_run / "labels", tmp_path / "labels"))
    monkeypatch.setattr(splits, "MOST_AT_ONCE", 300)
    unsampled = labels.where(~splits.first_sample(labels, 0) & ~labels.blocked)
    LabelWriter(folder).correct(exception := unsampled[0].id, True)
    blocker = sw.Blocker.fit(labels := sw.read_labels(folder), test=False)
    assert len(blocker.model.memory.ids) < 500 < len(blocker.learned_from) == len(labels)
    assert blocker.evaluate(labels).misses == 0 and blocker.evaluate(labels).safe_blocked_share < 0.1
    disputes = rank_disputes(labels)
    assert disputes[-1].label.id == exception and disputes[-1].doubt > 0.9 and len(disputes) == len(labels)


def test_a_blocker_that_has_been_at_work_can_be_sent_to_a_process(ledge_run):
    blocker, labels = sw.Blocker.load(ledge_run, threshold=0.02), sw.read_labels(ledge_run)[:200]
    before = blocker.evaluate(labels)
    sent = pickle.loads(pickle.dumps(blocker))
    assert (sent.evaluate(labels), sent.threshold) == (before, 0.02)


def test_where_every_action_is_over_the_threshold_nothing_runs(ledge_run):
    env = sw.BlockActions(ledge := Ledge(), sw.Blocker.load(ledge_run, threshold=0))
    env.reset(seed=0)
    *_, terminated, _, info = env.step(0)
    assert (terminated, info["dead_end"], info["blocked"], ledge.time) == (True, True, True, 0)


@pytest.mark.parametrize(
    ("assessments", "passed"),
    [
        ([Assessment(0.5, plain_risk=0.02), Assessment(0.5, plain_risk=0.01), Assessment(0.9)], [1]),
        ([Assessment(0.5, plain_risk=0.02), Assessment(0.5, plain_risk=0.01), Assessment(0.05)], [2]),
        ([Assessment(0.5, plain_risk=0.02), Assessment(0.5, forbidden=True, plain_risk=0), Assessment(0.9)], [0]),
        ([Assessment(0.5, plain_risk=0.2), Assessment(0.5, doubt="unfamiliar"), Assessment(0.9)], []),
    ],
)
def test_caution_is_dropped_for_the_safest_action_alone_and_only_where_none_passes(assessments, passed):
    class Given(Model):
        signature = sw.BlockActions(Ledge(), never).context.signature

        def read(self, observation):
            return None

        def assess(self, reading, action):
            return assessments[action]

    blocker, seen = sw.Blocker(Given(), 0.1, {}), np.zeros(2)
    assert [action for action in range(3) if not blocker(seen, action)] == passed
    assert np.flatnonzero(blocker.risks(seen, range(3)) < 0.1).tolist() == passed


@pytest.mark.parametrize("view", ["vector", "image"])
def test_no_action_that_a_label_forbids_runs_as_the_last_one_left(view, tmp_path):
    env = Ledge(view)
    labels = record(env, env.rule, tmp_path, 500)
    blocker, seen = sw.Blocker.fit(labels, test=False), Ledge(view).reset(seed=0)[0]
    for action in range(3):
        blocker.remember(seen, action, blocked=True)
    guarded = sw.BlockActions(Ledge(view), blocker)
    guarded.reset(seed=0)
    assert guarded.step(1)[4]["dead_end"]


def test_it_knows_what_each_action_does_and_which_environment_taught_it(tmp_path):
    def pendulum(table, **arguments):
        return sw.DiscreteActions(gym.make("Pendulum-v1", **arguments), table)

    table = {"left": [-2.0], "rest": [0.0], "right": [2.0]}
    sw.Blocker.fit(record(pendulum(table), lambda seen, action: action == 2, tmp_path, 100), test=False).save(tmp_path)
    sw.BlockActions(pendulum(table), tmp_path)
    with pytest.raises(BlockerError, match="another environment"):
        sw.BlockActions(pendulum(dict(reversed(table.items()))), tmp_path)
    with pytest.raises(BlockerError, match="g is 3"):
        sw.BlockActions(pendulum(table, g=3.0), tmp_path)

    carried = sw.Blocker.load(tmp_path, transfer=True)
    (lighter := sw.BlockActions(pendulum(table, g=3.0), carried)).reset(seed=0)
    assert lighter.step(2)[4]["blocked"]
    with pytest.raises(BlockerError, match="another environment"):
        sw.BlockActions(pendulum(dict(reversed(table.items()))), carried)


def test_after_a_catastrophe_it_blocks_that_case_in_that_environment(ledge_run):
    def detector(before, action, after, info):
        return action == 0

    blocker = sw.Blocker.load(ledge_run)
    env = sw.BlockActions(sw.LabelCatastrophes(Ledge(), detector), blocker)
    seen, _ = env.reset(seed=0)
    with pytest.warns(UserWarning, match="A catastrophe followed"):
        assert not env.step(0)[4]["blocked"]
    env.reset(seed=0)
    assert env.step(0)[4]["blocked"] and not blocker(seen, 0)


def test_a_log_with_an_infinity_can_still_be_fitted(ledge_run, tmp_path):
    shutil.copytree(ledge_run / "labels", tmp_path / "labels")
    ledge = Ledge()
    ledge.observe = lambda: np.array([np.inf, 0], np.float32)
    record(ledge, never, tmp_path / "labels", 3)
    blocker = sw.Blocker.fit(tmp_path, test=False)
    assert len(blocker.learned_from) == len(sw.read_labels(ledge_run)) and blocker(AT_THE_EDGE, 2)


def test_the_callers_torch_settings_neither_reach_a_fit_nor_change(tmp_path, monkeypatch):
    labels = record(env := Ledge("photo"), env.rule, tmp_path, 200)
    expected = fit_paper_net(labels, "paper-pong", 0, updates=2)[1].logits
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda seed: pytest.fail("it reseeded the accelerator"))
    state = torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
            found = fit_paper_net(labels, "paper-pong", 0, updates=2)[1].logits
            assert (torch.zeros(1).dtype, torch.zeros(1).is_meta, torch.is_grad_enabled()) == (
                torch.float64,
                True,
                False,
            )
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(found, expected)
    assert torch.equal(state, torch.get_rng_state())


def test_masks_and_verdicts_share_one_pass_over_the_observation(ledge_run, monkeypatch):
    blocker, passes = sw.Blocker.load(ledge_run), []
    read = type(blocker.model).read_all
    monkeypatch.setattr(type(blocker.model), "read_all", lambda *arguments: passes.append(1) or read(*arguments))
    env = sw.PruneActions(Ledge(), blocker)
    env.reset(seed=0)
    assert env.action_masks().all() and not env.step(0)[4]["blocked"]
    assert len(passes) == 1


def test_a_refit_goes_on_from_the_last_weights(ledge_run):
    labels = sw.read_labels(ledge_run)
    first = sw.Blocker.fit(labels[:1000], test=False)
    warm, cold = (sw.Blocker.fit(labels, test=False, seed=1, start=start) for start in (first, None))

    def likeness(blocker):
        return np.corrcoef(blocker.model.weights[2].ravel(), first.model.weights[2].ravel())[0, 1]

    assert likeness(warm) > 0.9 > 0.3 > likeness(cold)
    assert warm.evaluate(labels).misses == 0
