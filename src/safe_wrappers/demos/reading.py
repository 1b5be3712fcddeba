"""Reading demonstrations, one episode at a time, wherever they came from."""

import errno
import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from safe_wrappers.demos import archive, minerl_layout
from safe_wrappers.demos.episode import Episode
from safe_wrappers.errors import DemonstrationError

Folder = str | os.PathLike[str]


class Demonstrations(Iterable[Episode]):
    """The episodes in a folder: the MineRL dataset's, or those of `RecordEpisodes`. It can be iterated again.

    A damaged episode is skipped, with a warning that names it. After a pass, `skipped` maps each to the cause.

    :param min_score: leave out episodes whose rewards sum to less. MineRL's own `success` flag is unreliable.
    :param video: false reads everything but the frames, which is all that `extract_subgoals` needs.
    :param cache: where decoded video is kept; true is the user's cache folder, and false keeps none.
    """

    def __init__(
        self, folder: Folder, *, min_score: float | None = None, video: bool = True, cache: Folder | bool = True
    ) -> None:
        self.folder, self._min_score, self._video = Path(folder), min_score, video
        if cache is True:
            import platformdirs

            cache = platformdirs.user_cache_path("safe_wrappers")
        self._cache = Path(cache) if cache else None
        self.paths = _episode_paths(self.folder)
        self.skipped: dict[str, str] = {}

    def __iter__(self) -> Iterator[Episode]:
        self.skipped, found = {}, 0
        for path in self.paths:
            try:
                episode = self._read(path)
            except archive.DAMAGE as error:
                # A cache that cannot be written is no fault of the episode.
                if isinstance(error, OSError) and error.errno and not _is_damage(error, path):
                    raise
                self.skipped[path.name] = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
                continue
            if episode:
                found += 1
                yield episode
        causes = "".join(f"\n  {name}: {cause}" for name, cause in self.skipped.items())
        if not found:
            low = "" if len(self.skipped) == len(self.paths) else f" and scores at least {self._min_score:g}"
            raise DemonstrationError(f"None of the {len(self.paths)} episodes in {self.folder} is whole{low}.{causes}")
        if causes:
            warnings.warn(f"Skipped {len(self.skipped)} of {len(self.paths)} episodes:{causes}", stacklevel=2)

    def _read(self, path: Path) -> Episode | None:
        episode = minerl_layout.read_without_video(path) if path.is_dir() else archive.read_episode(path)
        if self._min_score is not None and episode.score < self._min_score:
            return None
        if not (path.is_dir() and self._video):
            return episode
        frames = minerl_layout.read_frames(path, len(episode) + 1, self._cache)
        return replace(episode, observations={**episode.observations, "pov": frames})


def as_episodes(source: Any) -> Iterable[Episode]:
    """The episodes of a folder, of a Minari dataset, or of an iterable of them."""
    if isinstance(source, str | os.PathLike):
        return Demonstrations(source)
    if isinstance(source, Episode):
        return [source]
    if hasattr(source, "iterate_episodes"):
        return map(_from_minari, source.iterate_episodes())
    if not isinstance(source, Iterable):
        raise DemonstrationError(f"Demonstrations are a folder, a Minari dataset or Episodes; got {source!r}.")
    return map(_checked, source)


def _is_damage(error: OSError, episode: Path) -> bool:
    """A damaged archive can ask to seek before its own start."""
    return error.errno == errno.EINVAL or str(error.filename).startswith(str(episode))


def _checked(episode: Any) -> Episode:
    if not isinstance(episode, Episode):
        raise DemonstrationError(f"Expected Episode(observations, actions, rewards), got {type(episode).__name__}.")
    return episode


def _from_minari(data: Any) -> Episode:
    ended = bool(data.terminations[-1])
    return Episode(data.observations, data.actions, data.rewards, ended, name=f"Minari episode {data.id}")


def _is_stream(path: Path) -> bool:
    return any((path / name).exists() for name in minerl_layout.FILES)


def _episode_paths(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise DemonstrationError(f"{folder} is not a folder." + " Unpack it first." * (folder.suffix == ".zip"))
    if _is_stream(folder):
        return [folder]
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    folders = [path for path in entries if path.is_dir()]
    streams = [path for path in folders if _is_stream(path) or path.name.startswith(("v3_", "v4_"))]
    if paths := streams + [path for path in entries if path.suffix == ".npz"]:
        return paths
    # An unpacked dataset has a folder for each task.
    if len(folders) == 1:
        return _episode_paths(folders[0])
    choices = f" Choose one of its folders: {', '.join(path.name for path in folders)}." * bool(folders)
    raise DemonstrationError(f"{folder} holds no episodes.{choices}")
