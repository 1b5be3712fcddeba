"""The overseer who is a person."""

import contextlib
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from safe_wrappers.core.actions import action_key
from safe_wrappers.errors import OverseerError, OverseerLeft, OversightStopped
from safe_wrappers.human.connection import connect, page_url
from safe_wrappers.human.driving.takeovers import TakeoverRecorder
from safe_wrappers.human.explaining import explanation_message
from safe_wrappers.human.frames import CLIP_FRAMES, Camera, named_values, setup_of
from safe_wrappers.human.front_ends import LOOPBACK, FrontEnd, Ui
from safe_wrappers.human.messages import Declined, Frame, Moment, Presence, Progress, Recorded, Reply, Status, Stopped
from safe_wrappers.oversight.overseer import Briefing, GuardContext, Overseer, Transition
from safe_wrappers.oversight.verdict import Verdict

SECONDS_BETWEEN_FRAMES = 0.1
SECONDS_BETWEEN_EXPLANATIONS = 2.0
# While a Blocker decides, the next question's clip costs a rendering every few steps. That stops when questions do.
STEPS_BETWEEN_RENDERINGS = 3
RENDERING_SECONDS = 120.0


class Human(Overseer):
    """A person, who answers in a window or a browser. All environments of a program share it, in any process.

    Nothing runs while a question is open. When the person stops, `step` raises `OversightStopped`, with nothing
    executed and every label kept.

    :param ui: ``"window"`` or ``"browser"``. By default the window, where one can be opened.
    :param prevent: what the person is to prevent, in your own words; it is shown with each question.
    :param value_names: a name for each number in the observation, in order.
    :param host: the address that the page is served on. Any but loopback sends it unencrypted over the network.
    :param port: the page's port; any free one by default.
    :param takeovers: the folder in which the person's driving is saved as demonstrations. By default it is
        ``takeovers`` by the label log, if there is one.

    >>> import gymnasium as gym, safe_wrappers as sw
    >>> human = sw.Human(ui="browser", prevent="The pole must not fall.")
    >>> env = sw.BlockActions(gym.make("CartPole-v1"), human)
    >>> human.url
    Oversee in a browser: http://127.0.0.1:...
    'http://127.0.0.1:...'
    """

    source = "person"

    def __init__(
        self,
        ui: Ui | None = None,
        *,
        prevent: str = "",
        value_names: Sequence[str] | None = None,
        host: str = LOOPBACK,
        port: int | None = None,
        takeovers: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(prevent, str):
            raise ValueError(f"prevent must be text, got {prevent!r}.")
        if isinstance(value_names, str):
            raise ValueError(f"value_names must be a list of names, got {value_names!r}.")
        self.front_end = FrontEnd(ui, host, port)
        self.prevent = prevent
        self.value_names = None if value_names is None else list(map(str, value_names))
        self.takeovers = None if takeovers is None else Path(takeovers)

    @property
    def url(self) -> str | None:
        """The page's link, which holds its secret; ``None`` for the window. It works until the program ends."""
        front_end = self.front_end.chosen()
        return page_url(front_end) if front_end.ui == "browser" else None

    def attach(self, context: GuardContext) -> Overseer:
        return AttachedHuman(self, context)

    def __call__(self, observation: Any, action: Any) -> Verdict:
        raise OverseerError("Human() needs an environment to show. Give it to a guard: BlockActions(env, Human()).")


@dataclass(frozen=True, slots=True, eq=False)
class PersonsVerdict(Verdict):
    """A verdict that tells the sitting when it is on disk."""

    on_record: Callable[[Path, str], None] | None = None

    def recorded(self, folder: Path, label_id: str) -> None:
        if self.on_record:
            self.on_record(folder, label_id)


class AttachedHuman(Human):
    """One environment's connection to the sitting."""

    reads_only = True

    def __init__(self, human: Human, context: GuardContext) -> None:
        self.front_end, self.prevent = human.front_end, human.prevent
        self.value_names, self.takeovers = human.value_names, human.takeovers
        self._context = context
        self._recorder = TakeoverRecorder(self.takeovers)
        self._connection: Connection | None = None
        self._camera: Camera | None = None
        self._briefing: Briefing | None = None
        self._stopped = self.driving = False
        self._serial = 0
        self._proposal: tuple[tuple[int, int], Any] = (-1, -1), None
        # The frames that the sitting has not been sent, and those since the last question.
        self._unsent: deque[Frame] = deque(maxlen=CLIP_FRAMES)
        self._clip: deque[Frame] = deque(maxlen=CLIP_FRAMES)
        self._filmed = self._asked = (-1, -1)
        self._next_frame = self._next_explanation = 0.0
        self._render_until = time.monotonic() + RENDERING_SECONDS

    def brief(self, briefing: Briefing) -> None:
        self._briefing = briefing

    def __call__(self, observation: Any, action: Any) -> Verdict:
        briefing, self._briefing = self._briefing, None
        with self._talking(observation) as connection:
            self._film(observation, again=self._context.moment != self._asked)
            serial = self._show(connection, action, briefing)
            picture = self._picture_to_store()
            if briefing and not self.driving:
                self._explain(observation, action, briefing)
            while not isinstance(reply := self._hear(connection), Reply | Declined):
                pass
        self._render_until = time.monotonic() + RENDERING_SECONDS
        if isinstance(reply, Declined):
            raise OverseerLeft("The person has left, so this action has no verdict. Nothing was executed.")
        if reply.takeover:
            self._recorder.expect(reply.replacement if reply.blocked else action)
        return PersonsVerdict(
            **reply._asdict(), source="person", picture=picture, on_record=partial(self._saved, serial)
        )

    def witness(self, observation: Any, action: Any, blocked: bool, briefing: Callable[[], Briefing]) -> None:
        if blocked:
            self._instead_of(action)
        now = time.monotonic()
        explain = blocked and now >= self._next_explanation
        if now < self._next_frame and not explain:
            due = self._context.step % STEPS_BETWEEN_RENDERINGS == 0 and now < self._render_until
            if self._camera and self.present and (due or self._camera.shows_observation):
                self._film(observation, quickly=True)
            return
        with self._talking(observation) as connection:
            while connection.poll():
                self._hear(connection)
            self._film(observation)
            self._show(connection, action, briefing(), "blocked" if blocked else "allowed")
            if explain:
                self._explain(observation, action, briefing())
                self._next_explanation = now + SECONDS_BETWEEN_EXPLANATIONS
        self._next_frame = time.monotonic() + SECONDS_BETWEEN_FRAMES

    def on_step(self, transition: Transition) -> None:
        self._recorder.on_step(self._context, transition)

    def notify(self, status: str) -> None:
        self._tell(Status(status))

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self._filmed, self.driving = None, (-1, -1), False
        self._recorder.finish()

    @contextlib.contextmanager
    def _talking(self, observation: Any) -> Iterator[Connection]:
        try:
            if self._stopped:
                raise EOFError
            self._connection = self._connection or self._connect(observation)
            yield self._connection
        except (EOFError, ConnectionError):
            self._stopped = True
            self.close()
            raise OversightStopped(
                "The person has stopped overseeing. Nothing was executed, and every recorded label is kept."
            ) from None
        except BaseException:
            # Hang up, so that a late reply to this question is never taken for the next one's.
            self.close()
            raise

    def _connect(self, observation: Any) -> Connection:
        if self.value_names is not None and len(self.value_names) != (
            count := len(named_values(observation, most=None))
        ):
            raise OverseerError(f"{len(self.value_names)} value_names do not fit an observation of {count} values.")
        env, signature = self._context.env, self._context.signature
        self._camera = self._camera or Camera(env, signature, self.value_names)
        connection = connect(self.front_end.chosen())
        connection.send(setup_of(env, signature, self.prevent))
        return connection

    def _hear(self, connection: Connection) -> Any:
        if isinstance(message := connection.recv(), Stopped):
            raise EOFError
        if isinstance(message, Presence):
            self.present, self.driving = message
        return message

    def _tell(self, message: Any) -> None:
        """Send news that may go unheard: a sitting that has ended is noticed at the next question."""
        if self._connection:
            with contextlib.suppress(ConnectionError):
                self._connection.send(message)

    def _film(self, observation: Any, *, again: bool = False, quickly: bool = False) -> None:
        """Add the present state to the clip, unless it is there."""
        assert self._camera
        if (moment := self._context.moment) == self._filmed and not again:
            return
        if moment[0] != self._filmed[0]:
            self._unsent.clear()
            self._clip.clear()
        elif moment == self._filmed and self._clip:
            self._clip.pop()
        problem = self._camera.problem
        frame = self._camera.take(moment[1], observation, quickly=quickly)
        if self._camera.problem != problem:
            self._tell(Status(self._camera.problem, lasting=True))
        self._unsent.append(frame)
        self._clip.append(frame)
        self._filmed = moment

    def _picture_to_store(self) -> np.ndarray | None:
        """The clip since the last question, unless that is only the observation itself."""
        assert self._camera
        if self._context.moment != self._asked and self._asked[0] == self._context.episode:
            self._clip = deque((frame for frame in self._clip if frame.step > self._asked[1]), CLIP_FRAMES)
        self._asked = self._context.moment
        if (present := self._clip[-1].picture) is None:
            return None
        pictures = [each for _, each, *_ in self._clip if each is not None and each.shape == present.shape]
        if len(pictures) > 1:
            return np.array(pictures)
        return None if self._camera.shows_observation else present

    def _show(self, connection: Connection, action: Any, briefing: Briefing | None, verdict: str = "") -> int:
        self._serial += 1
        moment = Moment(self._serial, *self._context.moment, action, tuple(self._unsent), verdict=verdict)
        moment = moment._replace(instead_of=self._instead_of(action))
        if briefing:
            moment = moment._replace(
                why=briefing.why,
                progress=_progress(briefing),
                may_leave=briefing.blocker is not None,
                for_takeover=self.driving,
            )
        connection.send(moment)
        self._unsent.clear()
        return self._serial

    def _instead_of(self, action: Any) -> Any:
        """The first action that was judged at this step, unless that is `action`."""
        if self._proposal[0] != self._context.moment:
            self._proposal = self._context.moment, action
        return None if action_key(action) == action_key(self._proposal[1]) else self._proposal[1]

    def _explain(self, observation: Any, action: Any, briefing: Briefing) -> None:
        if briefing.blocker:
            self._tell(explanation_message(self._serial, briefing.blocker, briefing.log(), observation, action))

    def _saved(self, serial: int, folder: Path, label_id: str) -> None:
        self._recorder.folder = self.takeovers or (folder.parent if folder.name == "labels" else folder) / "takeovers"
        self._tell(Recorded(serial, folder, label_id))


def _progress(briefing: Briefing) -> Progress:
    if (hand_over := briefing.hand_over) is None:
        return Progress(briefing.labels)
    return Progress(briefing.labels, hand_over.stage, hand_over.progress, hand_over.needs)
