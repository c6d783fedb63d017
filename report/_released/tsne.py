"""Now `report.layout`."""

from report.layout import COMPONENTS, NEIGHBOURS, PHASES, Points, tsne

__all__ = ["BLOCK", "COMPONENTS", "FEW_POINTS", "NEIGHBOURS", "PHASES", "Points", "tsne"]

FEW_POINTS, BLOCK = 200, 100  # nothing reads them
