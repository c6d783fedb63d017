"""The top-level `callbacks/` folder, under a name that a project's own `callbacks` cannot shadow.

That folder has no `__init__.py`, so it hides no folder of that name either.
"""

from pathlib import Path
from typing import TYPE_CHECKING

__all__ = ["Evaluation", "EvaluationSettings", "Evaluator", "Validation", "pictures", "tile"]

if TYPE_CHECKING:
    from callbacks import pictures
    from callbacks.evaluator import Evaluation, EvaluationSettings, Evaluator
    from callbacks.pictures import tile
    from callbacks.validation import Validation
else:
    __path__ = [str(Path(__file__).parents[1] / "callbacks")]
    from uvl.callbacks import pictures
    from uvl.callbacks.evaluator import Evaluation, EvaluationSettings, Evaluator
    from uvl.callbacks.pictures import tile
    from uvl.callbacks.validation import Validation
