"""The embedded world: first-person voxels with MineRL's spaces and rewards. It is not Minecraft."""
