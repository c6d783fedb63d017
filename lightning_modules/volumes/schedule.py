"""The schedule by which the volumes' search narrows over a run."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from clustering.ranges import Positive, Share

LEVELS = 30  # of annealing; within one, a CUDA graph serves every step
FIRST_RESTART, CAMERA_FROM = 0.15, 0.3  # a blob says nothing yet of a volume's worth, or the camera
TRIALS = 0.55, 0.95  # between these times, `auto` tries to do without each volume


class Moment(NamedTuple):
    """The schedule's values at one time."""

    temperature: float
    blur: float
    directions: int
    balances: bool
    learns_camera: bool


@dataclass(frozen=True)
class Schedule:
    """How the search narrows over a run. Times are shares of its steps.

    The first three settings each hold a value at the start and one at the end.

    Args:
        temperature: The temperature at which a volume is drawn, on the logarithm of its error.
        blur: The blur of the silhouettes, in cells.
        directions: From how many directions each volume is seen in a step.
        balancing: Until this time, all volumes get equal shares of the images.
        restart_interval: Steps between two restarts, in which the volume that is worth least
            becomes a copy of the one that fits worst. They end when the pruning starts.
        pruning: Between these two times the spare volumes are dropped.
    """

    temperature: Positive[tuple[float, float]] = (0.25, 0.1)
    blur: Positive[tuple[float, float]] = (1.2, 0.5)
    directions: Positive[tuple[int, int]] = (100, 400)
    balancing: Share = 0.5
    restart_interval: Positive[int | None] = 10
    pruning: tuple[float, float] = (0.6, 0.8)

    def __post_init__(self) -> None:
        if not 0 <= self.pruning[0] < self.pruning[1] <= 1:
            raise ValueError("model.schedule.pruning must be two rising times between 0 and 1")

    def at(self, progress: float) -> Moment:
        level = min(1, round(progress * LEVELS) / LEVELS)
        temperature, blur, directions = (
            first * (last / first) ** level
            for first, last in (self.temperature, self.blur, self.directions)
        )
        switches = progress < self.balancing, progress > CAMERA_FROM
        return Moment(temperature, blur, round(directions), *switches)

    def spare_at(self, progress: float, spare: int) -> int:
        start, end = self.pruning
        return round(spare * min(1, max(0, (end - progress) / (end - start))))

    def with_trials(self) -> "Schedule":
        """The schedule of a run that finds the number of volumes, by trials."""
        return replace(self, balancing=min(self.balancing, TRIALS[0]), pruning=TRIALS)

    def trial_at(self, step: int, steps: float, trials: int) -> int | None:
        """The number of the trial that a step starts, if any. `trials` only ends the last."""
        start, end = (share * steps for share in self.pruning)
        starts = {
            round(start + (end - start) * number / trials): number for number in range(trials + 1)
        }
        return starts.get(step)

    def splits_at(self, step: int, steps: float) -> bool:
        """Whether a step lies in the first half of a restart's time, once balancing has ended."""
        if self.restart_interval is None or step / steps < self.balancing:
            return False
        since = step % self.restart_interval
        return since < self.restart_interval / 2 and self.restarts_at(
            step - since, (step - since) / steps
        )

    def restarts_at(self, step: int, progress: float) -> bool:
        due = self.restart_interval is not None and step % self.restart_interval == 0
        return due and FIRST_RESTART < progress < self.pruning[0]
