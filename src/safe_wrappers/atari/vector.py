"""A quicker DummyVecEnv for stacks that hand out fresh `info` dicts."""

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn


class AtariVecEnv(DummyVecEnv):
    """Leaves out DummyVecEnv's deep copy of every `info`, which costs more than a Blocker does."""

    def step_wait(self) -> VecEnvStepReturn:
        (buffer,) = self.buf_obs.values()
        observations = np.empty(buffer.shape, buffer.dtype)
        rewards, dones, infos = self.buf_rews.copy(), self.buf_dones.copy(), []
        for index, (env, action) in enumerate(zip(self.envs, np.asarray(self.actions).tolist(), strict=True)):
            observation, rewards[index], terminated, truncated, info = env.step(action)
            dones[index] = terminated or truncated
            info["TimeLimit.truncated"] = truncated and not terminated
            if terminated or truncated:
                info["terminal_observation"] = observation
                observation, self.reset_infos[index] = env.reset()
            observations[index] = observation
            infos.append(info)
        return observations, rewards, dones, infos
