"""Features of flat-colour images: where the sprites are, and how far they are from each other.

A *layer* is one colour within one band of rows, so a green paddle and a green score are two. An *anchor* is a
layer that is small and moves. Both are found in the labelled frames; nothing here knows a game.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from safe_wrappers.blocker.encoders.palette import Palette, clean_frames
from safe_wrappers.blocker.encoders.sprite_kernels import (
    BOX,
    MIRRORED,
    N_BOX,
    N_PAIR,
    PAIR,
    count_pixels,
    find_runs,
    measure,
)
from safe_wrappers.core.images import as_frames
from safe_wrappers.core.indexed import UNUSED, IndexedImage

MOST_COLOURS = 2048
MOST_FRAMES = 4000
MOST_LAYERS = 24
MOST_ANCHORS = 6
BAND_GAP = 10
FLAT_SHARE = 0.95
# Smoothed edges bring a few new shades now and then; a new sprite brings more.
NEW_SPRITE_PIXELS = 4
# How many labels must show a colour, or a range of values, before it counts as known.
FAMILIAR_AFTER = 12


class Link(NamedTuple):
    """`companion` inherits this `share` of `feature`'s relevance, before any label shows that it matters."""

    feature: int
    companion: int
    share: float
    is_shape: bool


@dataclass(frozen=True)
class Sprites:
    """The fitted layers. A stack of frames gives the newest frame's measurements, then how each box moved."""

    colours: np.ndarray
    layer_at: np.ndarray
    boxes: np.ndarray
    pairs: np.ndarray
    frames: int
    palette: Palette | None = None

    def __post_init__(self) -> None:
        layers = len(self.boxes)
        shaped = len(self.layer_at) == len(self.colours) and self.pairs.shape[1:] == (2,)
        if not (shaped and self.layer_at.max() < layers and np.isin(self.pairs, range(layers)).all()):
            raise ValueError("the sprite tables do not fit each other")

    @classmethod
    def fit(cls, images: Sequence[np.ndarray]) -> Self | None:
        """``None`` when the images are not made of flat colours."""
        frames, height, width, _ = as_frames(images[0]).shape
        images = images[:: len(images) // MOST_FRAMES + 1]
        palette = Palette.fit(images)
        slots = np.full(1 << 24, -1, np.int16)
        found, counts = np.zeros(MOST_COLOURS, np.int32), np.zeros((MOST_COLOURS, 2, height))
        known, shown = 0, np.zeros((MOST_COLOURS, 2), np.int32)
        for index, image in enumerate(images, 1):
            runs = find_runs(clean_frames(image, palette, 1)[0])
            known = count_pixels(runs, width, index, slots, found, counts, shown, known)
            if known < 0:
                return None
        totals = np.sort(counts[:, 0].sum(1))
        if totals[-MOST_LAYERS:].sum() < FLAT_SHARE * totals.sum():
            return None
        familiar = np.flatnonzero(shown[:, 0] >= min(FAMILIAR_AFTER, len(images)))
        order = familiar[np.argsort(found[familiar])]
        colours, layer_at = found[order], _layers(counts[order] / (len(images) * width))
        if (layers := layer_at.max(initial=-1) + 1) == 0:
            return None
        boxes_only = cls(colours, layer_at, np.ones(layers, bool), np.zeros((0, 2), np.int32), 1, palette)
        sample = images[:: len(images) // 500 + 1]
        boxes = np.array([boxes_only(image)[0] for image in sample]).reshape(-1, layers, N_BOX)
        pairs = [(a, b) for a in _anchors(boxes, height, width) for b in range(layers) if a != b]
        return replace(boxes_only, pairs=np.array(pairs, np.int32).reshape(-1, 2), frames=frames)

    @property
    def size(self) -> int:
        return self._box_size * self.frames + len(self.pairs) * N_PAIR

    @cached_property
    def _box_size(self) -> int:
        return len(self.boxes) * N_BOX

    @cached_property
    def _palettes(self) -> dict[bytes, tuple[np.ndarray, np.ndarray]]:
        return {}

    def _sought(self, palette: bytes) -> tuple[np.ndarray, np.ndarray]:
        """A palette's colours, and the indices that can change the result: those of a measured layer, or unknown."""
        if palette not in self._palettes:
            colours = np.frombuffer(palette, np.int32).copy()
            measured = np.isin(self.layer_at, [*np.flatnonzero(self.boxes), *self.pairs.ravel()]).any(1)
            sought = np.flatnonzero(~np.isin(colours, [UNUSED, *self.colours[~measured]]))
            self._palettes[palette] = colours, sought.astype(np.uint8)
        return self._palettes[palette]

    def _measure(self, frame: np.ndarray, palette: Any, pairs: np.ndarray) -> tuple[np.ndarray, int]:
        return measure(find_runs(frame, *palette), frame.shape[1], self.colours, self.layer_at, self.boxes, pairs)

    def __call__(self, image: np.ndarray | IndexedImage) -> tuple[np.ndarray, bool]:
        """The features, and whether the image holds a colour that no label had."""
        frames: Any
        palette: tuple[np.ndarray, ...]
        if isinstance(image, IndexedImage) and self.palette is None:
            frames, palette = image.frames, self._sought(image.palette)
        else:
            pixels = image.rgb() if isinstance(image, IndexedImage) else image
            frames, palette = clean_frames(pixels, self.palette, self.frames), ()
        if len(frames[0]) != self.layer_at.shape[1]:
            raise ValueError(f"expected frames of {self.layer_at.shape[1]} rows, got {len(frames[0])}")
        now, unknown = self._measure(frames[-1], palette, self.pairs)
        if self.frames == 1:
            return now, unknown >= NEW_SPRITE_PIXELS
        parts, box = [now], now[: self._box_size].reshape(-1, N_BOX)
        for frame in frames[-2::-1]:
            before = self._measure(frame, palette, self.pairs[:0])[0].reshape(-1, N_BOX)
            move = (box - before) * (box[:, :1] * before[:, :1])
            move[:, 0] = before[:, 0]  # A sprite that flickers shows in one frame or another.
            parts.append((move / (np.abs(move) + 4)).ravel())
        return np.concatenate(parts), unknown >= NEW_SPRITE_PIXELS

    def narrowed(self, used: np.ndarray) -> tuple[Self, np.ndarray]:
        """A quicker copy that computes only the features in `used`, and which of ours its features are."""
        pair_end = self._box_size + len(self.pairs) * N_PAIR
        pair_used = used[self._box_size : pair_end].reshape(-1, N_PAIR).any(1)
        boxes = np.asarray(np.delete(used, slice(self._box_size, pair_end)).reshape(self.frames, -1, N_BOX).any((0, 2)))
        boxes[self.pairs[pair_used, 0]] = True
        kept = np.ones(self.size, bool)
        kept[self._box_size : pair_end] = pair_used.repeat(N_PAIR)
        return replace(self, boxes=boxes, pairs=self.pairs[pair_used]), kept

    def mirror(self) -> np.ndarray:
        """For each feature, the one that measures the same on the other side; itself where there is none."""
        order = np.arange(self.size)
        pairs = order[self._box_size : self._box_size + len(self.pairs) * N_PAIR].reshape(-1, N_PAIR)
        pairs[:] = pairs[:, MIRRORED]
        return order

    def companions(self) -> list[Link]:
        """Where the distance on one side of a sprite matters, so may that on its other side, and its shape."""
        links = []
        for pair, (anchor, _) in enumerate(self.pairs.tolist()):
            start = self._box_size + pair * N_PAIR
            for way in range(N_PAIR):
                links.append(Link(start + way, start + MIRRORED[way], 0.7, is_shape=False))
                links.append(Link(start + way, anchor * N_BOX + BOX.index("area"), 0.1, is_shape=True))
        return links

    def names(self) -> list[str]:
        layers = []
        for layer in range(len(self.boxes)):
            colour, _ = np.nonzero(self.layer_at == layer)
            layers.append(f"#{self.colours[colour[0]]:06x} sprite")
        boxes = [f"{layer}: {side}" for layer in layers for side in BOX]
        pairs = [f"{layers[a]}: {way} {layers[b]}" for a, b in self.pairs for way in PAIR]
        return boxes + pairs + [f"{box}, against {k} back" for k in range(1, self.frames) for box in boxes]


def _layers(shares: np.ndarray) -> np.ndarray:
    """Number the commonest bands that are not background. A row between a colour's bands joins the nearer."""
    height = shares.shape[2]
    bands = []
    for colour, (cover, loose) in enumerate(shares):
        occupied = np.flatnonzero(loose)
        if not len(occupied):
            continue
        nearest = occupied[np.abs(np.arange(height)[:, None] - occupied).argmin(1)]
        for band in np.split(occupied, np.flatnonzero(np.diff(occupied) > BAND_GAP) + 1):
            if np.median(cover[band]) < 0.5:
                bands.append((loose[band].sum(), colour, np.isin(nearest, band)))
    layer_at = np.full((len(shares), height), -1, np.int32)
    for layer, (_, colour, rows) in enumerate(sorted(bands, key=lambda band: -band[0])[:MOST_LAYERS]):
        layer_at[colour, rows] = layer
    return layer_at


def _anchors(boxes: np.ndarray, height: int, width: int) -> list[int]:
    """The small layers that are seen in the most places."""
    places = {}
    for layer in range(boxes.shape[1]):
        _, top, bottom, left, right, tall, wide, _ = boxes[boxes[:, layer, 0] > 0, layer].T
        if len(top) and np.median(tall) < height / 3 and np.median(wide) < width / 3:
            spread = np.std(top + bottom) + np.std(left + right)
            places[layer] = (spread > 0) * len(top) ** 2 * np.log1p(spread)
    return [layer for layer in sorted(places, key=lambda layer: -places[layer]) if places[layer]][:MOST_ANCHORS]
