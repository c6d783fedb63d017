"""`results.csv`: our figures beside the article's."""

from collections.abc import Sequence
from pathlib import Path

from studies.rows import write_rows
from studies.sevens_nines import article
from studies.sevens_nines.digits import Pair
from studies.sevens_nines.scoring import Result
from studies.sevens_nines.settings import Settings


def write_table(results: Sequence[Result], pair: Pair, settings: Settings, path: Path) -> None:
    comparable = settings.has_articles_digits
    their_test, their_cv = (article.TEST_ACCURACY, article.CV_ACCURACY) if comparable else ({}, {})
    rows = [
        {
            "method": result.method,
            "test_accuracy": rounded(result.test_accuracy),
            "article_test_accuracy": rounded(their_test.get(result.method)),
            "cv_accuracy": rounded(result.cv_accuracy),
            "article_cv_accuracy": rounded(their_cv.get(result.method)),
            "supervised": str(result.supervised).lower(),
            "settings": " ".join(f"{name}={value:g}" for name, value in result.settings.items()),
            "dataset": pair.source,
            "digits": " ".join(map(str, pair.digits)),
            "n_train": len(pair.train.signs),
            "n_test": len(pair.test.signs),
            "seed": settings.seed,
        }
        for result in results
    ]
    write_rows(path, rows)


def rounded(accuracy: float | None) -> str:
    return "" if accuracy is None else f"{accuracy:.4f}"
