"""The ids of the embedded world's tasks. Registering them loads nothing."""

import gymnasium as gym

EMBEDDED_TASKS = ("Treechop", "ObtainIronPickaxe", "ObtainIronPickaxeDense", "ObtainDiamond", "ObtainDiamondDense")


def register_embedded_world() -> None:
    for task in EMBEDDED_TASKS:
        # The world keeps its own time and order, and with no wrapper on it `SkipFrames` draws only the last tick.
        gym.register(
            f"SafeWrappers/{task}-v0",
            "safe_wrappers.minecraft.world.env:EmbeddedWorld",
            order_enforce=False,
            disable_env_checker=True,
            kwargs={"task": task},
        )
