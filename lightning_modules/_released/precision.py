"""Now `lightning_modules.shared.precision`."""

from lightning_modules.shared.precision import full_precision as full_precision
