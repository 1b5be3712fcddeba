"""What the guards that learn from one folder's catastrophes share within a process: the Blocker, and the pace."""

from collections import deque

import numpy as np

from safe_wrappers.blocker.blocker import Blocker
from safe_wrappers.blocker.from_costs.folder import CatastropheFolder, News
from safe_wrappers.blocker.groups import LOCK, Group
from safe_wrappers.core.files import AnyFolder, RemoteFolder, open_in
from safe_wrappers.core.signature import Signature

UPDATES = 300
# Refits may use so many updates at first, and so many more for each step.
FIRST_ALLOWANCE, ALLOWANCE_PER_STEP = 30_000, 0.4
GROWTH_BETWEEN_FITS = 1.2
REMOTE_POLL_STEPS = 16
STEPS_LOGGED_IN_FULL = 8000
# One suspicion is tried after this many blocks. The wait grows with each trial, and doubles with each that fails.
BLOCKS_PER_TRIAL, RECENT_BLOCKS = 3, 20


class CostGroup(Group):
    """:ivar logged: how many steps the log holds.

    :ivar blocks: how many proposals were blocked since the last trial.
    """

    def __init__(self, folder: AnyFolder, seed: int) -> None:
        self._location, self._seed = folder, seed
        self._random = np.random.default_rng(seed)
        self._poll_steps = REMOTE_POLL_STEPS if isinstance(folder, RemoteFolder) else 1
        self._folder: CatastropheFolder | None = None
        self.blocker: Blocker | None = None
        self._steps = self.logged = self._logged_at_fit = self.failed_trials = self.blocks = self.trials = 0
        self._allowance = float(FIRST_ALLOWANCE)
        self.fit_is_due = False
        self._recent_risks: deque[float] = deque(maxlen=RECENT_BLOCKS)

    def is_current(self) -> bool:
        return self._folder is None or (not self._folder.changed() and self._folder.look().steps == self.logged)

    def look(self, signature: Signature) -> None:
        """Open the folder, and later take up a Blocker that a guard of another group or process has fitted."""
        if self._folder and (self.fit_is_due or self._steps % (self._poll_steps * self.size)):
            return
        with LOCK:
            if self._folder is None:
                folder = open_in(self._location, CatastropheFolder, "", signature, self._seed)
                news = folder.look()
                # A run that was killed may have logged a catastrophe and not lived to learn from it.
                self._take(folder.learn(UPDATES) if news.behind else news)
                self._folder = folder
            elif self._folder.changed():
                self._take(self._folder.look())

    def count_step(self) -> None:
        self._steps += 1
        self._allowance += ALLOWANCE_PER_STEP

    def draws_stretch(self) -> bool:
        """Whether to log a stretch in which nothing happened. Once there are many, ever fewer are."""
        return self._random.random() * self._steps < STEPS_LOGGED_IN_FULL

    def deserves_trial(self, risk: float) -> bool:
        """Hear of a blocked proposal. The mildest of the recent suspicions are tried first."""
        self.blocks += 1
        self._recent_risks.append(risk)
        mild = risk <= sorted(self._recent_risks)[len(self._recent_risks) // 4]
        wait = BLOCKS_PER_TRIAL * 2**self.failed_trials + 2 * self.trials
        return self.blocks >= wait + (0 if mild else RECENT_BLOCKS)

    def fit_if_due(self) -> None:
        grown = self.blocker and self.logged > GROWTH_BETWEEN_FITS * self._logged_at_fit
        if (self.fit_is_due or grown) and self._allowance >= UPDATES:
            self._allowance -= UPDATES
            self.fit()

    def fit(self) -> None:
        assert self._folder is not None
        with LOCK:
            self._take(self._folder.learn(UPDATES))
            self.fit_is_due = False

    def _take(self, news: News) -> None:
        self.blocker, self.logged = news.blocker, news.steps
        self._logged_at_fit = news.steps if news.blocker else 0
        self.failed_trials = max(self.failed_trials, news.failed_trials)
