"""Every wrapper and command through each interface, beside its stock counterpart. Run it on an idle machine."""

import importlib
from pathlib import Path

import torch
from common import parser

SECTIONS = ("atari", "compiling", "vectors", "wrappers", "cluster", "training", "fitting", "demonstrations", "commands")

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    arguments.add_argument("--recording", type=Path, help="a real recording.mp4 of 1,162 frames; needs minerl")
    options = arguments.parse_args()
    torch.set_num_threads(1)
    for section in options.only:
        module = importlib.import_module(f"timings.{section}")
        print(f"## {module.__doc__}\n")
        module.report(options)
