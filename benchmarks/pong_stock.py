"""SB3's usual PPO on Pong with no guard, for more CPU time than pong_long.py takes."""

import time

import numpy as np
import torch
from common import parser
from timings.training import stock_ppo

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seconds", type=int, default=900)
    seconds = arguments.parse_args().seconds
    torch.set_num_threads(1)
    agent = stock_ppo()
    while time.process_time() < seconds:
        agent.learn(10_240, reset_num_timesteps=False)
        score = np.mean([episode["r"] for episode in agent.ep_info_buffer][-20:])
        print(f"{agent.num_timesteps:,} steps, {time.process_time():.0f} s: score {score:.1f}", flush=True)
