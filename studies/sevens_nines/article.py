"""The article's settings and figures, and those settings that the user can change."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

DIGITS = 7, 9

CLUSTER_COUNTS = 2, 5, 10, 50
FOLDS = 5
SIGMA_SQUARED = 100_000  # for pixels from 0 to 255
RICHARDSON_STEP = 1e-3
RICHARDSON_STEPS = 2, 5, 10, 20
FOURIER_FEATURES = 600

TEST_ACCURACY = {
    "kmeans_2": 0.5945,
    "kmeans_5": 0.728,
    "kmeans_10": 0.809,
    "kmeans_50": 0.9265,
    "linear_svm": 0.926,
    "least_squares": 0.9385,
    "decision_tree": 0.956,
    "bagging": 0.9655,
    "adaboost": 0.9625,
    "richardson_2": 0.9125,
    "richardson_5": 0.9265,
    "richardson_10": 0.927,
    "richardson_20": 0.927,
    "gaussian_kernel": 0.981,
    "laplacian_kernel": 0.9795,
    "random_fourier_features": 0.990,
}
CV_ACCURACY = {"decision_tree": 0.943, "bagging": 0.9625, "adaboost": 0.951}

MOST_PER_DIGIT = 1000
FEWEST_PER_DIGIT = max(CLUSTER_COUNTS) // 2  # an image for each centroid


@dataclass(frozen=True)
class Settings:
    """The command's flags, checked."""

    root: Path = Path("data")
    embedded: bool = False
    download: bool = True
    mat: Sequence[Path] | None = None
    digits: Sequence[int] = DIGITS
    per_digit: int = MOST_PER_DIGIT
    seed: int = 0

    def __post_init__(self) -> None:
        if len(set(self.digits) & set(range(10))) != 2:
            given = " ".join(map(str, self.digits))
            raise ValueError(f"--digits must be two different digits from 0 to 9, not {given}")
        if not FEWEST_PER_DIGIT <= self.per_digit <= MOST_PER_DIGIT:
            raise ValueError(
                f"--per_digit must be from {FEWEST_PER_DIGIT} to {MOST_PER_DIGIT}, "
                f"not {self.per_digit}"
            )
        if not 0 <= self.seed < 2**32:
            raise ValueError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}")
        if self.mat and self.embedded:
            raise ValueError("give --mat or --data.embedded true, not both")
        if self.mat and not self.has_articles_digits:
            raise ValueError("the article's files hold only sevens and nines; leave out --digits")

    @property
    def has_articles_digits(self) -> bool:
        return set(self.digits) == set(DIGITS)
