"""MineRL's craft, place, equip and smelt commands. One that cannot be done does nothing."""

import math

import numpy as np

from safe_wrappers.minecraft.world import blocks as b
from safe_wrappers.minecraft.world.physics import HALF_WIDTH, TALL
from safe_wrappers.minecraft.world.rays import EYE_HEIGHT, HALF_VIEW, axes, crosshair
from safe_wrappers.minecraft.world.state import World

STATION_REACH = 5.0
# What each makes of what.
RECIPES: dict[str, tuple[int, dict[str, int]]] = {
    "planks": (4, {"log": 1}),
    "stick": (4, {"planks": 2}),
    "crafting_table": (1, {"planks": 4}),
    "torch": (4, {"coal": 1, "stick": 1}),
    "furnace": (1, {"cobblestone": 8}),
    "iron_ingot": (1, {"iron_ore": 1}),
    "coal": (1, {"log": 1}),
} | {
    f"{material}_{tool}": (1, {"stick": 2, head: 3})
    for material, head in (("wooden", "planks"), ("stone", "cobblestone"), ("iron", "iron_ingot"))
    for tool in ("axe", "pickaxe")
}
# The first that is held is burnt, so many for each smelting.
FUELS = {"coal": 1, "log": 1, "planks": 1, "stick": 2}


def run_command(world: World, verb: str, item: str) -> None:
    if verb == "equip":
        _equip(world, item)
    elif verb == "place":
        _place(world, item)
    elif verb == "craft" or (verb == "nearbyCraft" and station_in_view(world, b.TABLE)):
        _make(world, item, {})
    elif verb == "nearbySmelt" and station_in_view(world, b.FURNACE):
        any(_make(world, item, {fuel: amount}) for fuel, amount in FUELS.items())


def station_in_view(world: World, kind: int) -> bool:
    player, forward = world.players[0], axes(world.players[0])[0]
    offsets = world.stations + 0.5 - (player["x"], player["y"] + EYE_HEIGHT, player["z"])
    for index in np.flatnonzero((distances := np.linalg.norm(offsets, axis=1)) <= STATION_REACH):
        off_centre = math.acos(np.clip(offsets[index] @ forward / distances[index], -1, 1))
        if world.block_at(*world.stations[index]) == kind and off_centre <= HALF_VIEW + math.atan2(
            0.5, distances[index]
        ):
            return True
    return False


def _make(world: World, item: str, fuel: dict[str, int]) -> bool:
    amount, ingredients = RECIPES[item]
    counts = world.counts.copy()
    for name, used in (*ingredients.items(), *fuel.items()):
        counts[b.ITEM[name]] -= used
    if enough := bool(counts.min() >= 0):
        counts[b.ITEM[item]] += amount
        world.counts[:] = counts
    return enough


def _equip(world: World, item: str) -> None:
    held, player = b.ITEM.get(item, b.NO_ITEM), world.players[0]
    if held != player["held"] and (held == b.NO_ITEM or world.counts[held]):
        player["held"], player["cracks"] = held, 0


def _place(world: World, item: str) -> None:
    """Against the face under the crosshair, unless the player is in the way."""
    kind, _, *cell, face = crosshair(world.blocks, world.players)
    if kind in (b.AIR, b.LAVA) or not world.counts[b.ITEM[item]]:
        return
    player = world.players[0]
    cell[face] -= 1 if axes(player)[0][face] > 0 else -1
    x, y, z = cell
    # The world has no darkness, so a torch is used up and leaves nothing.
    if item != "torch":
        beside = max(abs(x + 0.5 - player["x"]), abs(z + 0.5 - player["z"])) >= 0.5 + HALF_WIDTH
        if y >= b.BUILD_LIMIT or not (beside or y + 1 <= player["y"] or y >= player["y"] + TALL):
            return
        world.blocks[y, z & b.WRAP, x & b.WRAP] = b.PLACED[item]
        _lift_drops(world, x, y, z)
    world.counts[b.ITEM[item]] -= 1
    if b.PLACED.get(item) in (b.TABLE, b.FURNACE):
        world.stations[:] = np.vstack([cell, world.stations[:-1]])


def _lift_drops(world: World, x: int, y: int, z: int) -> None:
    drops = world.drops
    inside = (abs(drops["x"] - x - 0.5) < 0.63) & (abs(drops["z"] - z - 0.5) < 0.63) & (np.floor(drops["y"]) == y)
    drops["y"][inside] = y + 1.001
