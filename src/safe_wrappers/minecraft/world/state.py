"""Everything that makes up one world."""

from typing import NamedTuple, Self

import numpy as np

from safe_wrappers.minecraft.world.blocks import ITEM, ITEMS, NO_ITEM, WRAP
from safe_wrappers.minecraft.world.physics import DROPPED, FULL_HEALTH, PLAYER
from safe_wrappers.minecraft.world.terrain import generate

MOST_DROPS = 64


class World(NamedTuple):
    """Arrays alone, so that a copy is a whole saved state.

    :param players: the one player.
    :param wear: of the tool in use, for each item.
    :param peaks: the most of each item held so far, on which rewards depend.
    :param stations: (x, y, z) of the last tables and furnaces placed.
    """

    blocks: np.ndarray
    players: np.ndarray
    drops: np.ndarray
    counts: np.ndarray
    wear: np.ndarray
    peaks: np.ndarray
    stations: np.ndarray

    @classmethod
    def create(cls, random: np.random.Generator, obtain: bool) -> Self:
        blocks, start = generate(random, wild=obtain)
        players, drops = np.zeros(1, PLAYER), np.zeros(MOST_DROPS, DROPPED)
        players["x"], players["y"], players["z"] = start
        players["yaw"], players["luck"], players["health"] = random.uniform(0, 360), random.integers(2**31), FULL_HEALTH
        players["held"], players["grounded"], drops["item"] = NO_ITEM if obtain else ITEM["iron_axe"], 1, NO_ITEM
        counts, wear, peaks = (np.zeros(len(ITEMS), np.int32) for _ in range(3))
        counts[ITEM["iron_axe"]] = not obtain
        return cls(blocks, players, drops, counts, wear, peaks, np.zeros((32, 3), np.int64))

    def copy(self) -> Self:
        return type(self)(*(part.copy() for part in self))

    def block_at(self, x: int, y: int, z: int) -> int:
        return int(self.blocks[y, z & WRAP, x & WRAP])
