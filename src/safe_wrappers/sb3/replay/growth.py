"""Arrays that grow with the demonstrations, and leave memory for the disk once they are large."""

import tempfile

import numpy as np
import platformdirs

MOST_BYTES_IN_MEMORY = 2**28
CHUNK_BYTES = 2**24


def grown(array: np.ndarray, rows: int) -> np.ndarray:
    """A copy with zeros added up to `rows`. A large one maps a nameless file, which goes when the array does."""
    shape, size = (rows, *array.shape[1:]), rows * array.dtype.itemsize * int(np.prod(array.shape[1:]))
    if size <= MOST_BYTES_IN_MEMORY:
        larger = np.zeros(shape, array.dtype)
        larger[: len(array)] = array
        return larger
    # The usual temporary folder may itself be in memory.
    with tempfile.TemporaryFile(dir=platformdirs.user_cache_path("safe_wrappers", ensure_exists=True)) as file:
        file.write(array.reshape(-1).view(np.uint8).data)
        # Zeros are written out so that a full disk is an error now, and not a crash when a page is first used.
        for start in range(array.nbytes, size, CHUNK_BYTES):
            file.write(bytes(min(CHUNK_BYTES, size - start)))
        file.flush()
        return np.asarray(np.memmap(file, array.dtype, "r+", shape=shape))
