"""A run's folder on one machine, which guards on any machine of a Ray cluster can use."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from safe_wrappers.cluster.transport import Pickled, ray
from safe_wrappers.core.files import RemoteFolder

# A fit takes seconds, and other workers' labels must not wait for it.
THREADS = 64


class SharedFolder(RemoteFolder):
    """A folder that guards in any Ray task or actor can write to, with no shared file system.

    Give it to `RecordLabels`, `ImitateOverseer` or `LearnFromCatastrophes` in place of a path.
    The files are on the machine that creates this object, and so is the fitting. A label is there before its action
    runs, so a worker that dies takes none with it. If that machine cannot be reached, the step raises.

    >>> import gymnasium as gym, safe_wrappers as sw
    >>> folder = sw.cluster.SharedFolder("labels")
    >>> env = sw.RecordLabels(sw.BlockActions(gym.make("CartPole-v1"), lambda observation, action: False), folder)
    >>> _ = env.reset(seed=0), env.step(0), env.close()
    >>> len(sw.read_labels("labels"))
    1

    :param path: the folder, on this machine.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).resolve()
        if not ray.is_initialized():
            ray.init()
        node = ray.get_runtime_context().get_node_id()
        here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
        self._actor = ray.remote(num_cpus=0, max_concurrency=THREADS, scheduling_strategy=here)(FolderActor).remote()
        # Ray aborts, with a long trace, when it ends an actor with threads that was never called.
        ray.get(self._actor.create.remote(object))

    def open(self, kind: type, under: str, *arguments: Any) -> Any:
        return RemoteObject(self._actor, kind, ray.get(self._actor.create.remote(kind, self.path / under, *arguments)))

    def __repr__(self) -> str:
        return f"SharedFolder({str(self.path)!r})"


class FolderActor:
    """Holds the workers' label files and hand-overs, next to the folder."""

    def __init__(self) -> None:
        self._objects: dict[int, Any] = {}

    def create(self, kind: type, *arguments: Any) -> int:
        created = kind(*arguments)
        self._objects[id(created)] = created
        return id(created)

    def call(self, key: int, name: str, *arguments: Any) -> Pickled:
        attribute = getattr(self._objects[key], name)
        return Pickled(attribute(*arguments) if callable(attribute) else attribute)


class RemoteObject:
    """Passes calls and reads on to one of the actor's objects, and waits for the answer."""

    def __init__(self, actor: Any, kind: type, key: int) -> None:
        self._actor, self._kind, self._key = actor, kind, key

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        call: Callable[..., Any] = partial(self._call, name)
        return call if callable(getattr(self._kind, name, None)) else call()

    def _call(self, name: str, *arguments: Any) -> Any:
        return ray.get(self._actor.call.remote(self._key, name, *arguments)).open()
