"""Microseconds for each step of two CartPoles on a local Ray, beside SB3's worker processes."""

import os
import tempfile

import gymnasium as gym
from common import print_table
from stable_baselines3.common.vec_env import SubprocVecEnv
from timings.clock import timed
from timings.wrappers import N_ENVS, stepper

import safe_wrappers as sw


def guards():
    """Each takes an environment and a folder. They are closures, so that the workers need not import this file."""

    def never(observation, action):
        return False

    return {
        "None": lambda env, folder: env,
        "BlockActions": lambda env, folder: sw.BlockActions(env, never),
        "RecordLabels": lambda env, folder: sw.RecordLabels(sw.BlockActions(env, never), folder),
        "ImitateOverseer, asking": lambda env, folder: sw.ImitateOverseer(env, never, folder),
    }


def builders(guard, folder):
    return [lambda: guard(gym.make("CartPole-v1"), folder)] * N_ENVS


def report(options):
    # Ray reads these when it is imported. They keep it on the loopback address, and from reporting its use.
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    import ray

    ray.init("local", include_dashboard=False)
    rows = []
    for name, guard in guards().items():
        with tempfile.TemporaryDirectory() as shared, tempfile.TemporaryDirectory() as plain:
            vectors = {
                "RayVecEnv": sw.cluster.RayVecEnv(builders(guard, sw.cluster.SharedFolder(shared))),
                "SubprocVecEnv": SubprocVecEnv(builders(guard, plain)),
            }
            times = timed({title: stepper(envs) for title, envs in vectors.items()}, 100)
            rows.append([name, *(f"{time * 1e6 / N_ENVS:,.0f}" for time in times.values())])
            for envs in vectors.values():
                envs.close()
    ray.shutdown()
    print_table(["µs a step", *vectors], rows)
