"""Measuring the sprites of a flat-colour frame. `sprites.py` says what a layer and an anchor are.

The kernels neither allocate, slice nor call each other, since each of those multiplies the time to compile them.
"""

import math

import numpy as np

from safe_wrappers.core.jit import jit

BOX = ("presence", "top", "bottom", "left edge", "right edge", "height", "width", "area")
PAIR = (
    "columns left to",
    "columns right to",
    "rows up to",
    "rows down to",
    "sideways offset to",
    "vertical offset to",
    "way left to",
    "way right to",
    "way up to",
    "way down to",
)
MIRRORED = [1, 0, 3, 2, 4, 5, 7, 6, 9, 8]
N_BOX, N_PAIR = len(BOX), len(PAIR)
TOP, BOTTOM, LEFT, RIGHT, VALUE = range(5)
FAR = 1e6
# Distances are squashed to d / (d + NEAR): a pixel matters close by, and hardly at all far off.
NEAR = 8.0
GREYS = np.arange(256, dtype=np.int32)
EVERY_ROW = np.zeros(0, np.uint8)


def find_runs(frame: np.ndarray, palette: np.ndarray = GREYS, sought: np.ndarray = EVERY_ROW) -> np.ndarray:
    """One-colour stretches of rows as (top, bottom, left, right, colour). Equal rows share their runs.

    :param frame: (H, W, 3), or the indices into `palette` as (H, W) or (H, W, 1).
    :param sought: if any are given, rows without one of these indices are left out.
    """
    height, width = frame.shape[:2]
    runs, colours = np.empty((height * width + 1, 5), np.int32), np.empty(width + 1, np.int32)
    return runs[: _find_runs(frame.reshape(height, -1), palette, sought, colours, runs)]


@jit()
def _find_runs(rows: np.ndarray, palette: np.ndarray, sought: np.ndarray, colours: np.ndarray, runs: np.ndarray) -> int:
    (height, length), width = rows.shape, len(colours) - 1
    colours[width] = -1
    count = y = 0
    while y < height:
        # These loops have no early exit, so that they compile to vector instructions.
        found, row = np.uint8(len(sought) == 0), np.uint64(y)
        for index in range(0, len(sought), 2):
            one, other = sought[index], sought[index + (index + 1 < len(sought))]
            for x in range(length):
                found = np.uint8(found | np.uint8((rows[row, x] == one) | (rows[row, x] == other)))
        top, y = y, y + 1
        if not found:
            continue
        while y < height:
            difference = np.uint8(0)
            for x in range(length):
                difference = np.uint8(difference | (rows[top, x] ^ rows[y, x]))
            if difference:
                break
            y += 1
        if length == 3 * width:
            for x in range(width):
                red, green, blue = rows[top, 3 * x], rows[top, 3 * x + 1], rows[top, 3 * x + 2]
                colours[x] = (np.int32(red) << 16) | (np.int32(green) << 8) | blue
        else:
            for x in range(width):
                colours[x] = palette[rows[top, length // width * x]]
        left = 0
        for x in range(width):
            if colours[x] != colours[x + 1]:
                runs[count, TOP], runs[count, BOTTOM], runs[count, LEFT] = top, y - 1, left
                runs[count, RIGHT], runs[count, VALUE] = x, colours[x]
                count, left = count + 1, x + 1
    return count


@jit()
def count_pixels(
    runs: np.ndarray,
    width: int,
    number: int,
    slots: np.ndarray,
    colours: np.ndarray,
    counts: np.ndarray,
    shown: np.ndarray,
    known: int,
) -> int:
    """Add to each colour's `counts` for each row: its pixels, and those not in a stripe across the frame.

    `shown` holds how many frames had each colour, and the `number` of the last.
    New colours get the next of the `slots`. Returns how many are known now, or -1 when there is no room.
    """
    for run in range(len(runs)):
        colour = runs[run, VALUE]
        if slots[colour] < 0:
            if known == len(colours):
                return -1
            slots[colour], colours[known] = known, colour
            known += 1
        slot, length = slots[colour], runs[run, RIGHT] - runs[run, LEFT] + 1
        shown[slot, 0] += shown[slot, 1] != number
        shown[slot, 1] = number
        for y in range(runs[run, TOP], runs[run, BOTTOM] + 1):
            counts[slot, 0, y] += length
            counts[slot, 1, y] += length * (length < width)
    return known


def measure(
    runs: np.ndarray, width: int, colours: np.ndarray, layer_at: np.ndarray, boxes: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, int]:
    """The measurements of the layers in `boxes` and the (anchor, layer) `pairs`, and the pixels of unknown colour.

    :param runs: of one frame. They are spoiled.
    :param colours: every known colour, sorted.
    :param layer_at: the layer of each known colour in each row, or -1.
    :param boxes: for each layer, whether to measure its box.
    """
    result = np.zeros(len(boxes) * N_BOX + len(pairs) * N_PAIR, np.float32)
    first, mass = np.empty(len(boxes), np.int32), np.empty(width + layer_at.shape[1], np.int32)
    unknown = _link_layers(runs, width, colours, layer_at, first)
    _measure_boxes(runs, first, boxes, mass, result)
    if len(pairs):
        _measure_pairs(runs, first, pairs, result)
    return result, unknown


@jit()
def _link_layers(runs: np.ndarray, width: int, colours: np.ndarray, layer_at: np.ndarray, first: np.ndarray) -> int:
    """Make a linked list of each layer's runs, which `first` starts and the value column continues."""
    for layer in range(len(first)):
        first[layer] = -1
    unknown = index = other = 0
    for run in range(len(runs)):
        # Runs mostly alternate between a sprite and the background.
        colour, index, other = runs[run, VALUE], other, index
        if colours[index] != colour:
            index, last = 0, len(colours) - 1
            while index < last:
                middle = (index + last) >> 1
                index, last = (middle + 1, last) if colours[middle] < colour else (index, middle)
        length, layer = runs[run, RIGHT] - runs[run, LEFT] + 1, layer_at[index, runs[run, TOP]]
        if colours[index] != colour:
            unknown += (runs[run, BOTTOM] - runs[run, TOP] + 1) * length
        elif length < width and layer >= 0:
            runs[run, VALUE], first[layer] = first[layer], run
    return unknown


@jit()
def _measure_boxes(runs: np.ndarray, first: np.ndarray, wanted: np.ndarray, mass: np.ndarray, out: np.ndarray) -> None:
    """The box of each layer's biggest clump: its heaviest columns, their heaviest rows, and those rows' columns."""
    for layer in range(len(first)):
        if not wanted[layer] or first[layer] < 0:
            continue
        at, low, high, best = layer * N_BOX, 0, len(mass), 0
        for turn in range(3):
            axis, other = (TOP, LEFT) if turn == 1 else (LEFT, TOP)
            for place in range(len(mass)):
                mass[place] = 0
            run = first[layer]
            while run >= 0:
                if runs[run, other] <= high and runs[run, other + 1] >= low:
                    for place in range(runs[run, axis], runs[run, axis + 1] + 1):
                        mass[place] += runs[run, other + 1] - runs[run, other] + 1
                run = runs[run, VALUE]
            best = total = begin = low = high = 0
            for place in range(len(mass)):
                if mass[place]:
                    total += mass[place]
                    continue
                if total > best:
                    best, low, high = total, begin, place - 1
                total, begin = 0, place + 1
            out[at + 1 + axis], out[at + 2 + axis], out[at + 5 + (axis == LEFT)] = low, high, high - low + 1
        out[at], out[at + 7] = 1, best


@jit(error_model="numpy")
def _measure_pairs(runs: np.ndarray, first: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> None:
    """From the middle of each anchor's box to the layer, in the order of `PAIR`."""
    for pair in range(len(pairs)):
        box, at = pairs[pair, 0] * N_BOX, len(first) * N_BOX + pair * N_PAIR
        y, x = (out[box + 1] + out[box + 2]) / 2, (out[box + 3] + out[box + 4]) / 2
        for way in range(N_PAIR):
            out[at + way] = FAR
        run, nearest = first[pairs[pair, 1]] if out[box] else -1, FAR
        while run >= 0:
            dy = dx = 0.0
            for axis in range(2):
                place, low, high = x if axis == 0 else y, runs[run, LEFT - 2 * axis], runs[run, RIGHT - 2 * axis]
                offset = low - place if low > place else high - place if high < place else 0.0
                dx, dy = (offset, dy) if axis == 0 else (dx, offset)
                # The point's own column counts as left of it and its own row as above, so the sides never overlap.
                before, after = abs(offset), offset if offset > 1 else 1.0
                if low <= place and before < out[at + 2 * axis]:
                    out[at + 2 * axis] = before
                if high > place and after < out[at + 2 * axis + 1]:
                    out[at + 2 * axis + 1] = after
            length = math.sqrt(dx * dx + dy * dy)
            if length < nearest:
                nearest, out[at + 4], out[at + 5] = length, dx, dy
            for way in range(4):
                ahead, aside = (dx, dy) if way < 2 else (dy, dx)
                if (ahead if way & 1 else -ahead) >= abs(aside) and length < out[at + 6 + way]:
                    out[at + 6 + way] = length
            run = runs[run, VALUE]
        for way in range(N_PAIR):
            out[at + way] /= abs(out[at + way]) + NEAR
