"""Now `lightning_modules.shared.checks`."""

from lightning_modules.shared.checks import fraction as fraction
from lightning_modules.shared.checks import not_negative as not_negative
from lightning_modules.shared.checks import positive as positive
