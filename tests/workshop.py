"""A tiny crafting world: wood lies at the left end of a corridor, and gems, which need an axe, at the right."""

import gymnasium as gym
import numpy as np

import safe_wrappers as sw

WAIT, LEFT, RIGHT, MAKE, EQUIP = range(5)
COMMANDS = {MAKE: "make:axe", EQUIP: "equip:axe"}
CHAIN = sw.Chain(
    (
        sw.Subgoal("wood", 2),
        sw.Subgoal("axe", make=("make:axe",), uses={"wood": 2}),
        sw.Subgoal("gem", 2, prepare=("equip:axe",), needs=("axe",)),
    ),
    skip_ahead=True,
)


class Workshop(gym.Env):
    LIMIT = 40
    action_names = ("wait", "left", "right", *COMMANDS.values())
    action_space, observation_space = gym.spaces.Discrete(5), gym.spaces.Box(0, 1, (5,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps, self.equipped, self.paid = self.np_random.integers(1, 4), 0, False, set()
        self.inventory = {"wood": 0, "axe": 0, "gem": 0, "mud": 0}
        return self.observe()

    def step(self, action):
        held = self.inventory
        held["wood"] += action == LEFT and self.place == 0
        held["gem"] += action == RIGHT and self.place == 4 and self.equipped
        held["mud"] += action == RIGHT and self.place == 2
        self.place = np.clip(self.place + int(action == RIGHT) - int(action == LEFT), 0, 4)
        self.equipped |= action == EQUIP and held["axe"] > 0
        if action == MAKE and held["wood"] >= 2:
            held.update(wood=held["wood"] - 2, axe=held["axe"] + 1)
        new = {item for item in ("wood", "axe", "gem") if held[item]} - self.paid
        self.paid |= new
        self.steps += 1
        observation, info = self.observe()
        return observation, float(len(new)), held["gem"] >= 2, self.steps == self.LIMIT, info

    def observe(self):
        return np.eye(5, dtype=np.float32)[self.place], {"inventory": {k: int(n) for k, n in self.inventory.items()}}

    def best_action(self):
        if self.inventory["axe"]:
            return RIGHT if self.equipped else EQUIP
        return MAKE if self.inventory["wood"] >= 2 else LEFT


def demonstrate(folder, episodes):
    """A third of the moves are random, and every fifth player gives up early."""
    random = np.random.default_rng(0)
    with sw.RecordEpisodes(world := Workshop(), folder, info_keys=["inventory"]) as env:
        for seed in range(episodes):
            env.reset(seed=seed)
            for _ in range(8 if seed % 5 == 4 else Workshop.LIMIT):
                if any(env.step(world.best_action() if random.random() < 0.67 else random.integers(3))[2:4]):
                    break
    return list(sw.Demonstrations(folder))


gym.register("Workshop-v0", Workshop)
