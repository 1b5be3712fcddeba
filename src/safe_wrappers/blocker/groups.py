"""Guards that are built together on one folder, as those of a vector environment are, and so learn as one.

Apart, each would read the whole log, fit it, and wait for its own share of new labels before it did.
"""

import json
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from safe_wrappers.core.files import AnyFolder, RemoteFolder
from safe_wrappers.core.signature import Signature

# Held while a group uses its folder, in case its guards step in several threads.
LOCK = threading.RLock()


class Group:
    """What such guards share.

    :ivar open: true until one of them is asked or closed. A guard that is built later resumes from the folder instead.
    """

    size = 0
    open = True

    def is_current(self) -> bool:
        """Whether the folder still holds what the group last saw there."""
        raise NotImplementedError


G = TypeVar("G", bound=Group)
_GROUPS: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()


def join(folder: AnyFolder, signature: Signature, settings: Hashable, make: Callable[[], G]) -> G:
    """The group that is being built with this folder, environment and settings, or else a new one."""
    place = folder if isinstance(folder, RemoteFolder) else Path(folder).resolve()
    key = place, json.dumps(signature.to_json()), settings
    with LOCK:
        if (group := _GROUPS.get(key)) is None or not (group.open and group.is_current()):
            group = _GROUPS[key] = make()
        group.size += 1
        return group
