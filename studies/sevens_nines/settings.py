"""What the user can choose. Light enough to import for `--help`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from studies.sevens_nines import article

MOST_PER_DIGIT = 1000
FEWEST_PER_DIGIT = max(article.CLUSTER_COUNTS) // 2  # an image for each centroid


@dataclass(frozen=True)
class Settings:
    root: Path = Path("data")
    embedded: bool = False
    download: bool = True
    mat: Sequence[Path] | None = None
    digits: Sequence[int] = article.DIGITS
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
        return set(self.digits) == set(article.DIGITS)
