"""The world's size, and what its blocks and tools do. The numbers are those of Minecraft 1.11."""

from typing import NamedTuple

import numpy as np

from safe_wrappers.minecraft.tasks import INVENTORY

# Blocks are indexed [y, z, x], with y up. The world wraps round in x and z, so it has no edge.
WIDTH, HEIGHT = 128, 96
WRAP = WIDTH - 1
BUILD_LIMIT = HEIGHT - 6
ITEMS = (*INVENTORY, "diamond")
ITEM = {name: index for index, name in enumerate(ITEMS)}
NO_ITEM = -1

AIR, LAVA, BEDROCK, GRASS, DIRT, STONE, COBBLESTONE, OAK, BIRCH, LEAVES = range(10)
COAL_ORE, IRON_ORE, DIAMOND_ORE, TABLE, FURNACE = range(10, 15)
KINDS = 15
PLACED = {"cobblestone": COBBLESTONE, "crafting_table": TABLE, "dirt": DIRT, "furnace": FURNACE, "stone": STONE}


class Block(NamedTuple):
    """:param tier: the lowest tier of pickaxe that gets the drop; 0 where hands do."""

    hardness: float
    drop: str | None
    tool: str = ""
    tier: int = 0


class Tool(NamedTuple):
    tier: int
    speed: float
    uses: int


BLOCKS = {
    GRASS: Block(0.6, "dirt"),
    DIRT: Block(0.5, "dirt"),
    STONE: Block(1.5, "cobblestone", "pickaxe", 1),
    COBBLESTONE: Block(2.0, "cobblestone", "pickaxe", 1),
    OAK: Block(2.0, "log", "axe"),
    BIRCH: Block(2.0, "log", "axe"),
    LEAVES: Block(0.2, None),
    COAL_ORE: Block(3.0, "coal", "pickaxe", 1),
    IRON_ORE: Block(3.0, "iron_ore", "pickaxe", 2),
    DIAMOND_ORE: Block(3.0, "diamond", "pickaxe", 3),
    TABLE: Block(2.5, "crafting_table", "axe"),
    FURNACE: Block(3.5, "furnace", "pickaxe", 1),
}
MATERIALS = {"wooden": Tool(1, 2, 59), "stone": Tool(2, 4, 131), "iron": Tool(3, 6, 250)}


def _tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By the item held: the share of each block broken in a tick, its drop, and the item's uses.

    The last row, which `NO_ITEM` picks, is the bare hand.
    """
    rate, drop = np.zeros((len(ITEMS) + 1, KINDS)), np.full((len(ITEMS) + 1, KINDS), NO_ITEM)
    uses = np.zeros(len(ITEMS) + 1, np.int64)
    for held, name in enumerate((*ITEMS, "hand")):
        material, _, kind = name.partition("_")
        tool = MATERIALS[material] if kind in ("axe", "pickaxe") else Tool(0, 1, 0)
        uses[held] = tool.uses
        for index, block in BLOCKS.items():
            suits = bool(block.tool) and block.tool == kind
            harvests = not block.tier or (suits and tool.tier >= block.tier)
            rate[held, index] = (tool.speed if suits else 1) / block.hardness / (30 if harvests else 100)
            drop[held, index] = ITEM[block.drop] if harvests and block.drop else NO_ITEM
    return rate, drop, uses


BREAK_RATE, DROP, USES = _tables()
