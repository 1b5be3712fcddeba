"""Small environments and rules that several test files share."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import safe_wrappers as sw

UP, RIGHT, DOWN, LEFT = range(4)


def steps_off_the_cliff(state, action):
    return (25 <= state <= 34 and action == DOWN) or (state == 36 and action == RIGHT)


def fell(state, action, next_state, info):
    return next_state == 36 and state != 36 and state != 24


def cliff(**kwargs):
    return gym.make("CliffWalking-v1", max_episode_steps=60, **kwargs)


def never(observation, action):
    return False


def blocks_one(observation, action):
    return action == 1


class Tape(gym.Env):
    """Random observations of any space; it writes down every action that reaches it."""

    def __init__(self, observation_space=None, action_space=None, length=20):
        self.observation_space = observation_space or spaces.Box(-1, 1, (3,))
        self.action_space = action_space or spaces.Discrete(3)
        self.length = length
        self.ran = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1 << 30)))
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.ran.append(action)
        self.time += 1
        return self.observation_space.sample(), 5.0, False, self.time >= self.length, {}


class Ledge(gym.Env):
    """A walker on a line that ends in a pit, at a place that changes with each episode."""

    def __init__(self, view="vector"):
        self.view = view
        self.action_space = spaces.Discrete(3)
        image, vector = spaces.Box(0, 255, (40, 64, 3), np.uint8), spaces.Box(-64, 64, (2,))
        both = spaces.Dict(image=image, lamp=spaces.Discrete(2))
        self.observation_space = {"vector": vector, "image": image, "photo": image, "dict": both}[view]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pit = self.np_random.uniform(36, 56) if self.view != "photo" else 46.0
        self.x, self.time, self.sky = self.pit - 12, 0, (options or {}).get("sky", 0)
        return self.observe(), {}

    def step(self, action):
        self.x = max(self.x + 3 * (action - 1), self.pit - 27)
        self.time += 1
        fell = self.x >= self.pit - 1
        return self.observe(), 0.0, fell, self.time >= 40, {"cost": float(fell)}

    def observe(self):
        if self.view == "vector":
            return np.array([self.pit - self.x + self.np_random.uniform(-0.5, 0.5), self.sky], np.float32)
        image = np.zeros((40, 64, 3), np.uint8)
        if self.view == "photo":
            image[:] = self.np_random.integers(0, 60, image.shape)
        image[:4, :8, 2] += np.uint8(self.sky * 150)
        image[26:32, int(self.pit) : int(self.pit) + 6] = (220, 40, 40)
        image[18:26, int(self.x) - 2 : int(self.x) + 2] = (40, 220, 40)
        return {"image": image, "lamp": self.time % 2} if self.view == "dict" else image

    def rule(self, observation, action):
        return action == 2 and self.x + 4 >= self.pit


def play(env, steps, seed=0, options=None):
    """The infos of a random agent."""
    env.action_space.seed(seed)
    env.reset(seed=seed, options=options)
    infos = []
    for _ in range(steps):
        *_, terminated, truncated, info = env.step(env.action_space.sample())
        infos.append(info)
        if terminated or truncated:
            env.reset(options=options)
    return infos


def record(env, rule, folder, steps, seed=0, **guard):
    recorded = sw.RecordLabels(sw.BlockActions(env, rule, **guard), folder)
    play(recorded, steps, seed)
    recorded.close()
    return sw.read_labels(folder)


gym.register("Tape-v0", Tape)
