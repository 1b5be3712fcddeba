"""The blocks' looks, drawn from noise. None of it is Minecraft's artwork."""

import numpy as np

from safe_wrappers.minecraft.world import blocks as b

TEXELS = 8
# Each kind's colour, and that of its pattern.
COLOURS = {
    b.LAVA: ((230, 90, 15), (255, 190, 50)),
    b.BEDROCK: ((45, 45, 48), (95, 95, 95)),
    b.GRASS: ((134, 96, 67), (98, 158, 62)),
    b.DIRT: ((134, 96, 67), (112, 80, 55)),
    b.STONE: ((125, 125, 125), (112, 112, 112)),
    b.COBBLESTONE: ((135, 135, 135), (85, 85, 85)),
    b.OAK: ((104, 82, 48), (72, 56, 32)),
    b.BIRCH: ((215, 215, 205), (60, 58, 52)),
    b.LEAVES: ((48, 108, 32), (28, 72, 20)),
    b.COAL_ORE: ((125, 125, 125), (35, 35, 35)),
    b.IRON_ORE: ((125, 125, 125), (216, 175, 147)),
    b.DIAMOND_ORE: ((125, 125, 125), (93, 236, 245)),
    b.TABLE: ((180, 144, 90), (92, 58, 32)),
    b.FURNACE: ((105, 105, 105), (25, 25, 25)),
}


def _draw() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    row, column = np.indices((TEXELS, TEXELS))
    rim = (np.minimum(row, column) == 0) | (np.maximum(row, column) == TEXELS - 1)
    # (side, top and bottom); other kinds have specks.
    patterns = {
        b.GRASS: (row >= TEXELS - 2, row >= 0),
        b.OAK: (column % 3 == 1, rim),
        b.TABLE: (rim | (column == 3), rim | (row == column)),
        b.FURNACE: (~rim & (row < 4), rim),
    }
    textures = np.zeros((b.KINDS, 2, TEXELS, TEXELS, 3), np.float32)
    for kind, (colour, other) in COLOURS.items():
        pattern = np.array(patterns.get(kind, random.random((2, TEXELS, TEXELS)) < 0.25))
        textures[kind] = np.where(pattern[..., None], other, colour) * random.uniform(0.92, 1.08, (*pattern.shape, 1))
    drops = np.zeros((len(b.ITEMS), 3), np.float32)
    for kind, block in b.BLOCKS.items():
        if block.drop and kind != b.BIRCH:
            drops[b.ITEM[block.drop]] = COLOURS[kind][kind in (b.COAL_ORE, b.IRON_ORE, b.DIAMOND_ORE)]
    # A texel darkens once the cracks pass its value, from the middle outwards.
    cracks = np.hypot(row - 3.5, column - 3.5) / 8 + random.uniform(-0.2, 1.0, row.shape)
    return textures.clip(0, 255), drops, cracks.clip(0.01)


TEXTURES, DROP_COLOURS, CRACKS = _draw()
