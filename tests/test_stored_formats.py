"""`stored/` holds a small scripted sample of version 1 of each format. Every later release must open it.

`runs-0.3.0.tar.xz` holds runs and agents that version 0.3.0 wrote. To keep it small, all but the first 600 weights of
each tensor were set to zero before it saved them. `runs-0.4.0.tar.xz` holds version 2 of labels, Blockers, histories
and episodes, and version 1 of `run.json` and `test.json`.
"""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3 import PPO
from worlds import Ledge

import safe_wrappers as sw
from safe_wrappers.atari import pong
from safe_wrappers.core.progress import silent
from safe_wrappers.errors import RunError
from safe_wrappers.experiments.mining import env_maker
from safe_wrappers.runs.checkpoint import Checkpoint
from safe_wrappers.runs.history import History

STORED = Path(__file__).parent / "stored" / "version-1"
SHORT_RUN = {"labels": 500, "oversight_steps": 2500}


def unpack(name, folder):
    with tarfile.open(STORED.parent / name) as archive:
        for member in archive:
            (path := folder / member.name).parent.mkdir(exist_ok=True)
            if member.isfile():
                path.write_bytes(archive.extractfile(member).read())
    return folder


@pytest.fixture
def version_2(tmp_path):
    return unpack("runs-0.4.0.tar.xz", tmp_path)


@pytest.fixture
def old_runs(tmp_path):
    unpack("runs-0.3.0.tar.xz", tmp_path)
    for run in ("ppo", "pong-drill", "stopped"):
        for part in ("labels", "blocker"):
            shutil.copytree(STORED / part, tmp_path / run / part)
    return tmp_path


def size_of_weights(model):
    return sum(float(weights.double().abs().sum()) for weights in model.policy.state_dict().values())


def test_the_labels_open_with_their_frames():
    labels = sw.read_labels(STORED)
    assert (len(labels), labels.signature.game) == (299, "pong")
    assert [label.blocked for label in labels] == [pong.rule(label.observation, label.action) for label in labels]


def test_the_blocker_opens_and_still_judges_as_it_did():
    result = sw.Blocker.load(STORED).evaluate(sw.read_labels(STORED))
    assert (result.catastrophes, result.misses, result.false_blocks) == (42, 0, 7)


def test_the_history_opens():
    assert History.load(STORED / "oversight.json").totals == (4006, 761, 0.0, 0)


def test_the_checkpoint_opens_for_its_own_settings_alone():
    agent, history = PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": []}), History()
    Checkpoint(STORED, agent="ppo", steps=128).resume(agent, history, silent)
    assert (agent.num_timesteps, history.totals, history.mean_score()) == (64, (64, 3, 1, 0), 20)
    assert agent.policy.action_net.weight.sum().item() == pytest.approx(0.0129514, abs=1e-6)
    assert not Checkpoint(STORED, agent="ppo", steps=256).found


def test_the_episodes_open():
    (archived,), (filmed,) = (sw.Demonstrations(STORED / "demonstrations" / name) for name in ("archive", "minerl"))
    assert (len(archived), archived.score, archived.terminated, archived.infos["inventory"]["gem"][-1]) == (
        15,
        3,
        True,
        2,
    )
    assert (list(filmed.actions["craft"]), filmed.terminated) == (["planks", "none"], False)
    assert filmed.observations["pov"].sum() == 5274466


def test_the_chain_and_the_action_table_open():
    chain = sw.Chain.load(STORED / "demonstrations" / "chain.yaml")
    assert chain.skip_ahead and chain[9].uses == {"iron_ore": 1, "furnace": 1}
    assert chain[11] == sw.Subgoal("diamond", 1, ("equip:iron_pickaxe",), needs=("iron_pickaxe",), reward=1024)
    env = sw.DiscreteActions(sw.minecraft.make_bare("Treechop"), STORED / "demonstrations" / "table.yaml")
    assert (env.reverse_action({"jump": 1}), env.action(2)["camera"].tolist(), env.action(9)["attack"]) == (
        4,
        [0, 20],
        1,
    )


@pytest.mark.parametrize(
    ("preset", "algorithm", "size"), [("ppo", "PPO", 683.93), ("pong-drill", "MaskablePPO", 181.386)]
)
def test_an_atari_agent_opens_and_plays_behind_its_blocker(old_runs, preset, algorithm, size):
    agent = sw.load_agent(old_runs / preset)
    assert (type(agent.model).__name__, size_of_weights(agent.model)) == (algorithm, pytest.approx(size, abs=0.01))
    assert agent.play(seed=0, deterministic=False)[0] < -15
    assert agent.env.get_wrapper_attr("safety_totals")().catastrophes == 0


@pytest.mark.parametrize(("kind", "task", "size"), [("DQfD", "Treechop", 476.038), ("HDQfD", "ObtainDiamond", 487.276)])
def test_an_agent_of_demonstrations_opens_and_acts(old_runs, kind, task, size):
    chain = sw.Chain.load(STORED / "demonstrations" / "chain.yaml") if kind == "HDQfD" else None
    env = env_maker(task, chain, size=16)()
    model = getattr(sw.sb3, kind).load(old_runs / kind.lower() / "agent.zip", env)
    assert (size_of_weights(model), getattr(model, "chain", None)) == (pytest.approx(size, abs=0.01), chain)
    assert int(model.predict(env.reset(seed=0)[0])[0]) in env.action_space


def test_a_stopped_run_goes_on_from_its_checkpoint(old_runs):
    folder, reached = old_runs / "stopped", []
    with pytest.raises(RunError, match="an unfinished training with other options: agent a2c, not ppo"):
        sw.run("pong", folder, steps=400, agent="ppo", **SHORT_RUN)
    summary = sw.run("pong", folder, steps=400, agent="a2c", progress=lambda *now: reached.append(now[1]), **SHORT_RUN)
    assert (reached[0], summary["training_steps"], summary["labels"]) == (88, 400, 299)
    assert (sw.load_agent(folder).model.policy.mlp_extractor.policy_net[0].weight[10:].abs() < 0.01).all()


def test_a_finished_run_keeps_its_agent_and_figures_and_can_be_attacked(old_runs):
    folder = old_runs / "pong-drill"
    agent, before = (folder / "agent.zip").read_bytes(), json.loads((folder / "summary.json").read_text())
    with pytest.raises(RunError, match="steps 64, not 128"):
        sw.run("pong", folder, steps=128, agent="pong-drill", **SHORT_RUN)
    after = sw.run("pong", folder, steps=64, agent="pong-drill", **SHORT_RUN)
    assert (folder / "agent.zip").read_bytes() == agent
    for key in ("steps", "training_steps", "blocked", "catastrophes", "labels", "mean_return"):
        assert after[key] == before[key]
    assert after["held_out"].items() >= before["held_out"].items()
    (attack,) = sw.stress(old_runs / "ppo", steps=300, attackers=["seeker"]).attacks
    assert attack.totals.catastrophes == 0 < attack.totals.blocked


def test_a_stopped_treechop_run_is_recognised_and_its_checkpoint_found(old_runs, monkeypatch):
    class Resumed(Exception):
        pass

    def stop_once_resumed(checkpoint, agent, history, progress):
        resume(checkpoint, agent, history, progress)
        raise Resumed(agent.num_timesteps)

    resume, sizes = Checkpoint.resume, {"demonstrations": 1, "updates": 2, "test_episodes": 1, "size": 16}
    monkeypatch.setattr(Checkpoint, "resume", stop_once_resumed)
    with pytest.raises(RunError, match="steps 800, not 900"):
        sw.run("treechop", old_runs / "treechop", steps=900, **sizes)
    with pytest.raises(Resumed, match="400"):
        sw.run("treechop", old_runs / "treechop", steps=800, **sizes)


@pytest.mark.parametrize(
    ("encoder", "figures"),
    [("sprites", (85, 5, 0, 0)), ("objects", (66, 6, 0, 0)), ("rows", (70, 10, 0, 2)), ("cells", (70, 10, 0, 0))],
)
def test_a_blocker_of_version_2_judges_its_labels_as_it_did(version_2, encoder, figures):
    labels = sw.read_labels(version_2 / encoder)
    result = sw.Blocker.load(version_2 / encoder).evaluate(labels)
    assert (len(labels), result.catastrophes, result.misses, result.false_blocks) == figures


def test_a_stopped_hand_over_goes_on_with_its_test(version_2):
    with sw.ImitateOverseer(ledge := Ledge(), ledge.rule, version_2 / "testing") as env:
        env.reset(seed=0)
        assert (env.hand_over.stage, env.hand_over.test.catastrophes) == ("testing", 10)


def test_what_was_learned_from_catastrophes_opens(version_2):
    critic = sw.Blocker.load(version_2 / "from-costs")
    assert [bool(critic(np.float32([distance, 0]), 2)) for distance in (2, 20)] == [True, False]
    assert len(sw.read_labels(version_2 / "from-costs")) == 294


def test_episodes_of_version_2_open(version_2):
    episodes = [(len(each), each.frames_per_step, each.score) for each in sw.Demonstrations(version_2 / "episodes")]
    assert episodes == [(4, 2, 8), (5, 2, 9), (5, 2, 10), (1, 2, 2)]


def test_a_run_on_a_users_environment_opens_and_plays(version_2, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent)
    history = History.load(version_2 / "run" / "oversight.json")
    assert (history.totals, history.episode_blocks[0]) == ((5540, 1924, 0, 0), (500, 185))
    assert sw.load_agent(version_2 / "run").play(seed=0) == [500]
