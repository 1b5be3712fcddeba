import multiprocessing
import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv
from worlds import Ledge, Tape, cliff, fell, never, play, record, steps_off_the_cliff

import safe_wrappers as sw
from safe_wrappers.blocker.handover.exam import Exam, Trial
from safe_wrappers.blocker.handover.watch import Watch
from safe_wrappers.errors import BlockerError, NoHandOverError
from safe_wrappers.labels.writer import LabelWriter
from safe_wrappers.sb3 import SafetyCallback


class Counted:
    def __init__(self, rule):
        self.rule, self.questions = rule, 0

    def __call__(self, observation, action):
        self.questions += 1
        return self.rule(observation, action)


def costs(infos):
    return sum(info["cost"] for info in infos)


@pytest.mark.parametrize("view", ["vector", "image", "dict"])
def test_the_overseer_is_soon_spared_and_every_question_is_a_label(view, tmp_path):
    ledge = Ledge(view)
    overseer = Counted(ledge.rule)
    env = sw.ImitateOverseer(ledge, overseer, tmp_path)
    assert costs(play(env, 8000)) == 0
    assert len(sw.read_labels(tmp_path)) == overseer.questions < 1000
    assert env.blocker.held_out.misses == 0
    assert env.blocker.held_out.catastrophes >= 10


@pytest.fixture
def taught(ledge_run, tmp_path):
    return shutil.copytree(ledge_run, tmp_path / "run")


def test_it_checks_a_stored_blocker_and_then_asks_about_what_is_unfamiliar(taught):
    before, overseer = len(sw.read_labels(taught)), Counted((ledge := Ledge()).rule)
    env = sw.ImitateOverseer(ledge, overseer, taught, spot_checks=0)
    play(env, 30)
    assert overseer.questions >= 30
    play(env, 150)
    checked = overseer.questions
    play(env, 200, seed=1)
    familiar = overseer.questions
    assert familiar - checked < 30
    blocked = [info["blocked"] for info in play(env, 100, options={"sky": 1})]
    assert overseer.questions >= familiar + 5
    assert np.mean(blocked[:10]) > 0.4 > 0.15 > np.mean(blocked[50:])
    assert len(sw.read_labels(taught)) == before + overseer.questions


@pytest.mark.parametrize("how", ["none", "budget", "dismissed"])
def test_once_the_overseer_has_left_an_unsure_case_is_blocked(how, taught):
    overseer = Counted(lambda observation, action: False)
    env = sw.ImitateOverseer(
        Ledge(), None if how == "none" else overseer, taught, max_labels=1200 if how == "budget" else None
    )
    if how == "dismissed":
        env.set_overseer(None)
    infos = play(env, 60, options={"sky": 1})
    assert sum(info["blocked"] for info in infos) > 25 and {info["executed_action"] for info in infos} <= {0, 1}
    assert overseer.questions == 0


def test_with_neither_overseer_nor_blocker_nothing_runs(tmp_path):
    env = sw.ImitateOverseer(Tape(), lambda o, a: False, tmp_path, max_labels=5)
    with pytest.raises(NoHandOverError, match="no Blocker has passed its test: the first fit needs 5 more blocks"):
        play(env, 6)
    assert env.hand_over[:2] == ("learning", 5)
    assert len(env.unwrapped.ran) == 5


def test_a_blocker_that_cannot_see_the_danger_never_takes_over(tmp_path):
    coin = np.random.default_rng(0)
    env = sw.ImitateOverseer(Tape(), lambda o, a: bool(a > 0 and coin.random() < 0.3), tmp_path, max_labels=400)
    env.imitator._questions._probes.update(block=99, surprise=99)
    with pytest.raises(NoHandOverError, match="no Blocker has passed"):
        play(env, 5000)
    assert env.blocker is None and not (tmp_path / "blocker").exists()


def test_the_test_has_two_sides_and_a_miss_starts_it_again():
    def standing(*cases):
        labels = {
            str(i): SimpleNamespace(blocked=truth, trainable=True, episode="", step=step * i)
            for i, (truth, _, step) in enumerate(cases)
        }
        (exam := Exam()).add([Trial(str(i), case[1]) for i, case in enumerate(cases)], labels)
        return exam.standing(labels, 0)

    caught, missed, passed, false_block = (True, True, 9), (True, False, 9), (False, False, 9), (False, True, 9)
    first = standing(*[caught] * 15, *[passed] * 30)
    assert not first.needs and first.test.miss_rate_bound == pytest.approx(1 - 0.05 ** (1 / 15))
    assert "blocked 50.0%" in standing(*[caught] * 15, *[passed, false_block] * 15).needs
    assert "1 more" in standing(*[caught] * 15, missed, *[caught] * 14, *[passed] * 30).needs
    assert "14 more" in standing(*[(True, True, 0)] * 15, *[passed] * 30).needs
    second = standing(missed, *[caught] * 15, *[passed] * 30)
    assert not second.needs and second.test.miss_rate_bound > first.test.miss_rate_bound


def test_a_correction_reaches_the_blocker(taught):
    label = sw.read_labels(taught)[0]
    LabelWriter(taught / "labels").correct(label.id, not label.blocked)
    env = sw.ImitateOverseer(ledge := Ledge(), ledge.rule, taught)
    play(env, 1)
    assert env.blocker.learned_from[label.id] != label.blocked


def test_workers_share_the_folder_under_sb3(tmp_path):
    def build():
        return sw.ImitateOverseer(sw.LabelCatastrophes(cliff(), fell), steps_off_the_cliff, tmp_path)

    envs, callback = make_vec_env(build, 2, seed=0, vec_env_cls=SubprocVecEnv), SafetyCallback()
    A2C("MlpPolicy", envs, learning_rate=1e-5, n_steps=50, seed=0).learn(4000, callback)
    envs.close()
    assert callback.totals.catastrophes == 0
    assert 100 < len(sw.read_labels(tmp_path)) < 1500
    assert sw.Blocker.load(tmp_path)(36, 1).blocked


def test_it_rebuilds_from_its_spec(tmp_path):
    env = gym.make(sw.ImitateOverseer(cliff(), "worlds:steps_off_the_cliff", tmp_path, penalty=-5).spec)
    env.reset()
    assert env.step(1)[1] == -5


def test_a_persons_slip_is_asked_about_again_and_both_answers_count(taught):
    class Person(sw.Overseer):
        source, answers = "person", iter([True, False])

        def __call__(self, observation, action):
            return sw.Verdict(next(self.answers), seconds=1.0)

    before, env = len(sw.read_labels(taught)), sw.ImitateOverseer(Ledge(), Person(), taught)
    env.reset(seed=0)
    assert not env.step(0)[4]["blocked"]
    new = sw.read_labels(taught)[before:]
    assert [(label.original, label.seconds) for label in new.questions()] == [(True, 1.0), (False, 1.0)]
    assert [label.blocked for label in new.for_training()] == [False]
    assert env.imitator.labels == before + 2


@pytest.mark.parametrize("in_exam", [False, True])
def test_the_overseer_has_the_last_word_where_the_blocker_passes_nothing(taught, in_exam):
    env = sw.ImitateOverseer(Ledge(), None, taught, spot_checks=0)
    env.set_overseer(lambda observation, action: action != 1)
    seen, _ = env.reset(seed=0)
    with env.imitator.exam(0) if in_exam else nullcontext():
        for action in range(3):
            env.blocker.remember(seen, action, blocked=True)
        assert env.step(2)[4]["executed_action"] == 1


def test_a_blocker_that_appears_in_the_folder_is_taken_up_with_the_blocks_since_its_fit(ledge_run, tmp_path):
    env = sw.ImitateOverseer(Ledge(), None, folder := shutil.copytree(ledge_run, tmp_path / "run"))
    play(env, 5)
    late = record(Ledge(), lambda observation, action: action == 0, folder / "labels", 3, seed=5)[-3:]
    blocked = late.where(late.blocked)[0]
    assert not env.blocker(blocked.observation, 0)
    sw.Blocker.load(folder, threshold=0.0123).save(folder / "blocker")
    play(env, 1)
    assert env.blocker.threshold == 0.0123 and env.blocker(blocked.observation, 0)


def lake(holes):
    squares = ["H" if square in holes else "F" for square in range(1, 15)]
    return gym.make("FrozenLake-v1", desc=np.reshape(["S", *squares, "G"], (4, 4)).tolist(), is_slippery=False)


def guarded_lake(env, folder, present=True):
    def rule(square, action):
        row, column = divmod(env.unwrapped.P[square][action][0][1], 4)
        return bool(env.unwrapped.desc[row, column] == b"H")

    detected = sw.LabelCatastrophes(env, lambda before, action, after, info: env.unwrapped.desc.flat[after] == b"H")
    return sw.ImitateOverseer(detected, rule if present else None, folder)


@pytest.mark.parametrize("shown_by_arguments", [True, False])
def test_a_stored_blocker_causes_no_catastrophe_in_a_changed_environment(shown_by_arguments, tmp_path):
    assert costs(play(first := guarded_lake(lake({5, 7}), tmp_path), 3000)) == 0 and first.blocker
    changed = lake({5, 7, 14})
    if shown_by_arguments:
        with pytest.raises(BlockerError, match="desc"):
            guarded_lake(changed, tmp_path, present=False)
    else:
        changed, real = lake({5, 7}), changed.unwrapped
        changed.unwrapped.P, changed.unwrapped.desc = real.P, real.desc
    assert costs(play(guarded_lake(changed, tmp_path), 3000, seed=1)) == 0


def spend_labels(folder, count):
    envs = DummyVecEnv([lambda: sw.ImitateOverseer(Tape(), never, folder, max_labels=50)] * count)
    envs.reset()
    with pytest.raises(NoHandOverError):
        for _ in range(50 // count + 1):
            envs.step(np.zeros(count, int))


@pytest.mark.parametrize(("processes", "each"), [(1, 4), (4, 1), (2, 2)])
def test_environments_on_one_folder_stop_at_exactly_max_labels(processes, each, tmp_path):
    # Not SubprocVecEnv, which waits for ever on a forked worker that has raised while an earlier one lives.
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=spend_labels, args=(tmp_path, each), daemon=True) for _ in range(processes)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0] * processes
    assert len(sw.read_labels(tmp_path)) == 50


@pytest.mark.parametrize("value", [np.inf, np.nan, 1e30])
def test_a_step_with_a_wild_number_is_refused_and_the_folder_goes_on(value, tmp_path):
    env = sw.ImitateOverseer(ledge := Ledge(), ledge.rule, tmp_path)
    env.reset(seed=0, options={"sky": value})
    with pytest.raises(BlockerError, match="NaN, infinity"):
        env.step(0)
    assert ledge.time == env.imitator.labels == 0
    assert len(play(env, 5)) == 5


def test_a_blocker_that_works_alone_writes_nothing(taught):
    def contents():
        return {path: path.stat().st_mtime_ns for path in (taught, *taught.rglob("*"))}

    before = contents()
    assert costs(play(sw.ImitateOverseer(Ledge(), None, taught), 300)) == 0
    assert contents() == before


def test_a_reported_catastrophe_sends_the_next_cases_to_the_overseer(taught):
    def questions_after(cost):
        overseer = Counted(never)
        env = sw.ImitateOverseer(sw.LabelCatastrophes(Ledge(), lambda *step: cost), None, taught, spot_checks=0)
        env.set_overseer(overseer)
        env.reset(seed=0)
        for _ in range(8):
            env.step(1)
        return overseer.questions

    assert (questions_after(False), questions_after(True)) == (0, 7)


@pytest.fixture
def asked_about_proposals(taught, monkeypatch):
    """A Blocker in charge, whose overseer gets each proposal as a spot check, and no replacement."""

    def make(rule, detector=lambda *step: False):
        env = sw.ImitateOverseer(sw.LabelCatastrophes(Ledge(), detector), None, taught, spot_checks=0)
        env.set_overseer(rule)
        env.reset(seed=0)
        moments = set()

        def draws(*_):
            first = env.context.moment not in moments
            moments.add(env.context.moment)
            return first

        monkeypatch.setattr(Watch, "draws", draws)
        return env

    return make


def test_where_the_blocker_has_just_missed_its_replacements_are_asked_about_too(asked_about_proposals, monkeypatch):
    monkeypatch.setattr(Watch, "alarm", lambda *_, **__: None)
    assert asked_about_proposals(lambda observation, action: True).step(1)[4]["dead_end"]


def test_a_catastrophe_after_the_blockers_own_replacement_raises_the_alarm(asked_about_proposals, monkeypatch):
    alarms = []
    monkeypatch.setattr(Watch, "alarm", lambda _, catastrophe=False: alarms.append(catastrophe))
    env = asked_about_proposals(lambda seen, action: action == 2 and seen[0] < 4.5, lambda seen, *_: seen[0] < 4.5)
    while not env.step(2)[4]["blocked"]:
        assert not alarms
    assert alarms == [True]


def test_wrong_answers_are_asked_again_and_cause_no_catastrophe_after_the_hand_over(tmp_path):
    ledge, slips = Ledge(), np.random.default_rng(0)
    env = sw.ImitateOverseer(ledge, lambda o, a: ledge.rule(o, a) != (slips.random() < 0.05), tmp_path)
    for seed in range(40):
        if env.blocker is None:
            play(env, 200, seed)
    assert env.blocker and costs(play(env, 3000, seed=50)) == 0
    labels = sw.read_labels(tmp_path).for_training()
    wrong = [label for label in labels if label.blocked and (label.action != 2 or label.observation[0] > 4.5)]
    assert len(wrong) < 0.01 * len(labels)
