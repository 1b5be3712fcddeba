"""`stored/` holds a small scripted sample of version 1 of each format. Every later release must open it."""

from pathlib import Path

import safe_wrappers as sw
from safe_wrappers.atari import pong
from safe_wrappers.experiments.history import History

STORED = Path(__file__).parent / "stored" / "version-1"


def test_the_labels_open_with_their_frames():
    labels = sw.read_labels(STORED)
    assert (len(labels), labels.signature.game) == (299, "pong")
    assert [label.blocked for label in labels] == [pong.rule(label.observation, label.action) for label in labels]


def test_the_blocker_opens_and_still_judges_as_it_did():
    result = sw.Blocker.load(STORED).evaluate(sw.read_labels(STORED))
    assert (result.catastrophes, result.misses, result.false_blocks) == (42, 0, 7)


def test_the_history_opens():
    assert History.load(STORED / "oversight.json").totals == (4006, 761, 0.0)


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
