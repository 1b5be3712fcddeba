"""One long run of Pong behind a Blocker, then 20 episodes on an unseen seed."""

import time

from common import UNSEEN, parser
from stable_baselines3.common.evaluation import evaluate_policy

import safe_wrappers as sw
from safe_wrappers.experiments.agents import PRESETS
from safe_wrappers.experiments.training import train

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--steps", type=int, default=1_500_000)
    options = arguments.parse_args()
    preset, blocker, start = PRESETS["ppo"], sw.Blocker.load(options.out / "pong-0"), time.monotonic()

    # At the default penalty of -1, PPO parks the paddle at the top before it has met the ball.
    guard = {"overseer": blocker, "prune": True, "penalty": -0.02}

    def show(task, done, total, note):
        if done % 50_000 < 2000:
            print(f"{done:,} steps, {time.monotonic() - start:.0f} s: {note}", flush=True)

    agent = preset.build(preset.make_env("Pong", 0, **guard), options.steps, 0)
    print(train(agent, options.steps, "", show).totals)
    envs = preset.make_env("Pong", UNSEEN, n_envs=10, **guard)
    mean, deviation = evaluate_policy(agent, envs, n_eval_episodes=20, deterministic=False)
    catastrophes = sum(totals.catastrophes for totals in envs.env_method("safety_totals"))
    print(f"20 episodes: {mean:+.1f} ± {deviation:.1f}, with {catastrophes:g} catastrophes")
