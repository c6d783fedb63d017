"""Now `neighbours.graph` and `neighbours.descriptors`."""

from neighbours.descriptors import (
    AXES_SAMPLE,
    OUTLINE_COMPONENTS,
    PIXEL_COMPONENTS,
    TEXTURE_COMPONENTS,
    Comparison,
)
from neighbours.graph import DIMENSION_NEIGHBOURS, DIMENSION_SAMPLE, link_similar, walk
from neighbours.graph import MANIFOLD_DIMENSION as SHEET_DIMENSION
from neighbours.graph import form_manifolds as form_sheets
from neighbours.pixels import THUMBNAIL_VALUES

__all__ = [
    "AXES_SAMPLE",
    "DIMENSION_NEIGHBOURS",
    "DIMENSION_SAMPLE",
    "OUTLINE_COMPONENTS",
    "PIXEL_COMPONENTS",
    "SHEET_DIMENSION",
    "TEXTURE_COMPONENTS",
    "THUMBNAIL_VALUES",
    "Comparison",
    "form_sheets",
    "link_similar",
    "walk",
]
