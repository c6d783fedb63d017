"""Now `neighbours.outlines`."""

from neighbours.outlines import (
    ANGLES,
    AS_FAMILIAR,
    HARMONICS,
    KNOWN,
    NOISE_FLOOR,
    PROBES,
    RINGS,
    SIDE,
    lie_at_any_angle,
    outlines,
    ring_spectra,
)

__all__ = [
    "ANGLES",
    "AS_FAMILIAR",
    "HARMONICS",
    "KNOWN",
    "NOISE_FLOOR",
    "PROBES",
    "RINGS",
    "SIDE",
    "lie_at_any_angle",
    "outlines",
    "ring_spectra",
]
