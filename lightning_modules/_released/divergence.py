"""Now `lightning_modules.shared.divergence`."""

from lightning_modules.shared.divergence import STEPS_BETWEEN_CHECKS as STEPS_BETWEEN_CHECKS
from lightning_modules.shared.divergence import DivergenceWatch as DivergenceWatch
