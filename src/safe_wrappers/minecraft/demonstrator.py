"""A scripted player of the embedded world, with a person's faults: a shaky hand, pauses, detours and junk."""

from typing import Any

import numpy as np

from safe_wrappers.minecraft.world import blocks as b
from safe_wrappers.minecraft.world.commands import station_in_view
from safe_wrappers.minecraft.world.env import EmbeddedWorld
from safe_wrappers.minecraft.world.rays import crosshair
from safe_wrappers.minecraft.world.survey import best_block, nearest_drop

Action = dict[str, Any]
FASTEST_TURN, TREMOR = 6.0, 0.35
PAUSES, DETOURS = 1 / 150, 1 / 300
SOURCES = {"log": (b.OAK, b.BIRCH), "iron_ore": (b.IRON_ORE,), "diamond": (b.DIAMOND_ORE,)}
WANTED = {item: np.isin(np.arange(b.KINDS), kinds) for item, kinds in SOURCES.items()}
# Looking this far down while walking and digging cuts a level tunnel, two blocks high.
TUNNEL_PITCH = 40.0
DIAMOND_LEVEL, IRON_LEVEL = 13, 60


class Demonstrator:
    """Call it for each tick's action. Make a new one for each episode, after the reset."""

    def __init__(self, env: EmbeddedWorld, random: np.random.Generator) -> None:
        self._env, self._random = env, random
        self._logs = int(random.integers(7, 11))
        self._cobblestone = int(random.integers(14, 19))
        self._sticks_first, self._junk_axe = random.random(2) < 0.2
        self._made: set[str] = set()
        self._lapse: Action = {}
        self._lapse_ticks = self._stalled = self._quiet_until = 0
        self._turning = np.zeros(2, bool)
        self._swing = np.zeros(2)

    def __call__(self) -> Action:
        self._world = self._env.world
        self._player = self._world.players[0]
        if self._lapse_ticks:
            self._lapse_ticks -= 1
            action = dict(self._lapse)
        else:
            action = self._obtain() if self._env.task.obtain else self._fetch("log")
            self._maybe_lapse(action)
        # A hand speeds up and slows down, and is never quite still.
        self._swing = 0.4 * self._swing + 0.6 * np.array(action.get("camera", (0.0, 0.0)))
        return action | {"camera": (self._swing + self._random.normal(0, TREMOR, 2)).astype(np.float32)}

    def _maybe_lapse(self, action: Action) -> None:
        player, draw = self._player, self._random.random()
        busy = player["cracks"] > 0 or abs(player["vx"]) + abs(player["vz"]) + abs(player["fallen"]) > 0.03
        self._stalled = 0 if busy else self._stalled + 1
        if self._stalled > 30 or (draw < DETOURS and not player["cracks"]):
            turn = self._random.uniform(3, FASTEST_TURN) * self._random.choice((-1, 1))
            self._lapse = {"forward": 1, "jump": int(self._random.random() < 0.3), "camera": (0.0, turn)}
            self._lapse_ticks, self._stalled = int(self._random.integers(8, 24)), 0
        elif draw > 1 - PAUSES and not player["cracks"]:
            self._lapse, self._lapse_ticks = {}, int(self._random.integers(5, 30))

    def _obtain(self) -> Action:
        held = dict(zip(b.ITEMS, self._world.counts.tolist(), strict=True))
        self._made.update(item for item, count in held.items() if count)
        if "planks" not in self._made and held["log"] < self._logs:
            return self._fetch("log")
        if held["log"] and "wooden_pickaxe" not in self._made:
            return self._command("craft", "planks")
        for item, count in [("crafting_table", 1), ("stick", 8)][:: -1 if self._sticks_first else 1]:
            if held[item] < count and "wooden_pickaxe" not in self._made and self._starting(item):
                return self._command("craft", item)
        if "wooden_pickaxe" not in self._made:
            return self._at_table("wooden_pickaxe", held)
        if self._junk_axe and "wooden_axe" not in self._made and station_in_view(self._world, b.TABLE):
            return self._at_table("wooden_axe", held)
        if "stone_pickaxe" not in self._made and held["cobblestone"] < self._cobblestone:
            return self._with("wooden_pickaxe") or self._dig_down()
        if held["iron_pickaxe"]:
            return self._with("iron_pickaxe") or self._mine("diamond", DIAMOND_LEVEL)
        if held["iron_ingot"] >= 3:
            return self._at_table("iron_pickaxe", held)
        if held["iron_ore"] + held["iron_ingot"] >= 3:
            if not (held["furnace"] or station_in_view(self._world, b.FURNACE)):
                return self._at_table("furnace", held)
            return self._at_station(b.FURNACE, "furnace", "nearbySmelt", "iron_ingot")
        if not held["stone_pickaxe"]:
            return self._at_table("stone_pickaxe", held)
        if held["coal"] and held["stick"] > 4 and "torch" not in self._made:
            return self._command("craft", "torch")
        return self._with("stone_pickaxe") or self._mine("iron_ore", IRON_LEVEL)

    def _starting(self, item: str) -> bool:
        return item == "stick" or item not in self._made

    def _with(self, tool: str) -> Action | None:
        in_hand = self._player["held"] == b.ITEM[tool] or not self._world.counts[b.ITEM[tool]]
        return None if in_hand else self._command("equip", tool)

    def _command(self, verb: str, item: str) -> Action:
        """Each takes a moment in the inventory."""
        if self._player["ticks"] < self._quiet_until:
            return {}
        self._quiet_until = self._player["ticks"] + self._random.integers(5, 10)
        return {verb: item}

    def _at_table(self, item: str, held: dict[str, int]) -> Action:
        if held["stick"] < 2 and item != "furnace":
            return self._command("craft", "stick")
        if not (held["crafting_table"] or station_in_view(self._world, b.TABLE)):
            return self._command("craft", "crafting_table")
        return self._at_station(b.TABLE, "crafting_table", "nearbyCraft", item)

    def _at_station(self, kind: int, station: str, verb: str, item: str) -> Action:
        """Look at the ground ahead, dig out room if need be, put the station down and use it."""
        if station_in_view(self._world, kind):
            return self._command(verb, item)
        if turn := self._turn(TUNNEL_PITCH - self._player["pitch"], 0):
            return turn
        seen, distance = crosshair(self._world.blocks, self._world.players)[:2]
        if seen == b.AIR:
            return {"camera": (0.0, FASTEST_TURN)}
        return {"attack": 1} | (self._command("place", station) if distance > 1.6 else {})

    def _dig_down(self) -> Action:
        if turn := self._turn(85 - self._player["pitch"], 0):
            return turn
        seen = crosshair(self._world.blocks, self._world.players)[0]
        # Standing on the lip of a hole, step in.
        return {"attack": 1, "forward": int(seen == b.AIR or self._stalled > 8)}

    def _mine(self, ore: str, level: int) -> Action:
        if action := self._approach(ore, sight=5.0):
            return action
        if self._player["y"] > level:
            return self._dig_down()
        return self._turn(TUNNEL_PITCH - self._player["pitch"], 0) or {"attack": 1, "forward": 1}

    def _fetch(self, item: str) -> Action:
        if action := self._approach(item, sight=12.0):
            return action
        if turn := self._turn(-self._player["pitch"], 0):
            return turn
        seen, distance = crosshair(self._world.blocks, self._world.players)[:2]
        if seen == b.LEAVES and self._env.task.obtain and distance < 2:
            return self._walk()
        # In a forest a tree is always near; elsewhere, go and look for one.
        wide_open = seen == b.AIR and self._player["ticks"] % 100 >= 60
        return self._walk() if wide_open else {"camera": (0.0, FASTEST_TURN)}

    def _approach(self, item: str, sight: float) -> Action | None:
        world = self._world
        seen, distance = crosshair(world.blocks, world.players)[:2]
        if WANTED[item][seen]:
            return {"attack": 1} if distance < 1.4 else self._walk() | {"attack": 1}
        _, yaw, away = nearest_drop(world.blocks, world.players, world.drops, b.ITEM[item])
        if away < 4 and abs(yaw) < 40:
            return self._walk() | (self._turn(0, yaw) or {})
        pitch, yaw, away = best_block(world.blocks, world.players, WANTED[item], sight)
        if away == np.inf:
            return None
        if away > 3.5:
            return self._walk() | (self._turn(pitch / 2 - self._player["pitch"] / 2, yaw) or {})
        return self._turn(pitch, yaw, tolerance=2) or self._walk()

    def _walk(self) -> Action:
        seen, distance = crosshair(self._world.blocks, self._world.players)[:2]
        in_the_way = seen > b.BEDROCK and distance < 1.5
        jump = self._player["bumped"] and not in_the_way and not self._player["cracks"]
        return {"forward": 1, "attack": int(in_the_way), "jump": int(jump or self._player["in_lava"])}

    def _turn(self, pitch: float, yaw: float, tolerance: float = 12.0) -> Action | None:
        """People leave a small error alone, and once they turn, they turn all the way."""
        error = np.array([pitch, yaw])
        self._turning = np.abs(error) > np.where(self._turning, min(tolerance, 3.0), tolerance)
        if not self._turning.any():
            return None
        return {"camera": np.where(self._turning, (0.6 * error).clip(-FASTEST_TURN, FASTEST_TURN), 0.0)}
