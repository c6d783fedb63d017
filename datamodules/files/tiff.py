"""Reads the TIFFs of microscopes and satellites: deep, of many bands, or of many pages."""

import copy
import logging
import math
import re
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPages, TiffPageSeries

from datamodules.preparation.frame import Frame

ORIENTATION, PROFILE, NO_DATA, DNG_VERSION = 274, 34675, 42113, 50706
LAB = PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB
# The series that a slide's file holds beside its scan, as tifffile and Bio-Formats name them.
ASSOCIATED = re.compile(r"(.* - )?(label|macro|thumbnail|overview|map)([ _]image)?", re.I)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it would list every odd tag


class Stack:
    """The frames of a TIFF, in each of which the channels are joined.

    Previews, masks and a pyramid's levels are no frames. Nor are a slide's associated images,
    since its label may name a patient.
    """

    def __init__(self, file: TiffFile, most_pages: int) -> None:
        pages: list[TiffPage] = []
        with suppress(Exception):  # a damaged page ends them
            pages.extend(page.aspage() for page in islice(file.pages, most_pages + 1))
        if not pages:
            raise ValueError("it has no page, and may be truncated")
        self.page_count = len(pages)
        scans: list[TiffPageSeries] = []
        if (len(pages) > 1 or file.is_imagej) and len(pages) <= most_pages:
            with suppress(Exception):  # metadata never costs an image
                scans, others = _scans(file)
                pages = [page for page in pages if page.offset not in others] or pages
        self.pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        groups = [[page] for page in self.pages]
        if any("C" in series.axes or series.is_truncated for series in scans):
            with suppress(Exception):
                groups = [group for series in scans for group in _channels(series)]
        self.frames = [(group, z) for group in groups for z in range(group[0].imagedepth)]
        # A volume is one page, which is decoded once.
        self._planes = lru_cache(maxsize=1)(partial(TiffPage.asarray, squeeze=False, maxworkers=1))

    def frame(self, place: int) -> Frame:
        (page, *others), z = self.frames[place]
        if not others:
            return self.of_page(page, z)
        bands = np.concatenate([self._values(channel, z) for channel in (page, *others)], axis=2)
        return Frame.of_bands(bands)

    def of_page(self, page: TiffPage, z: int = 0) -> Frame:
        values, alpha, profile = self._values(page, z), None, page.tags.valueof(PROFILE)
        if tuple(page.extrasamples) in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,)):
            values, alpha = values[..., :-1], values[..., -1]
        if page.photometric in LAB and values.shape[2] == 3:
            return replace(Frame.of(_lab_image(values, page)), alpha=alpha)
        colour_bytes = values.dtype == np.uint8 and values.shape[2] == 4
        if colour_bytes and page.photometric == PHOTOMETRIC.RGB and values[..., 3].min() == 255:
            values = values[..., :3]  # the fourth only pads
        if colour_bytes and page.photometric == PHOTOMETRIC.SEPARATED:
            inks = Image.frombytes("CMYK", values.shape[1::-1], values.tobytes())
            return Frame(inks, alpha, profile or b"")
        frame = Frame.of_bands(_light(values, page), alpha, profile)
        if NO_DATA in page.tags and values.dtype.itemsize > 1:
            return replace(frame, no_data=float(values.dtype.type(page.nodata)))
        return frame

    def _values(self, page: TiffPage, z: int) -> NDArray:
        planes = self._planes(page)[:, z]  # (bands apart, H, W, bands together)
        values = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
        return upright(values, page.tags.valueof(ORIENTATION))


def is_camera_raw(file: TiffFile) -> bool:
    """Tell whether a TIFF holds a sensor's values, which often lie in a page below a preview."""
    pages = [file.pages.first]
    with suppress(Exception):
        pages += [page.aspage() for page in islice(TiffPages(pages[0]), 8) if pages[0].subifds]
    sensors = PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW
    return DNG_VERSION in pages[0].tags or any(page.photometric in sensors for page in pages)


def is_ordinary(page: TiffPage) -> bool:
    """Tell whether a page is best left to Pillow, which knows more 8-bit colour spaces."""
    bands = page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel > 1
    bands |= page.photometric == PHOTOMETRIC.RGB and EXTRASAMPLE.UNSPECIFIED in page.extrasamples
    return page.index == 0 and page.dtype in (np.uint8, bool) and not bands


def _scans(file: TiffFile) -> tuple[list[TiffPageSeries], set[int]]:
    """Return the series that show the subject, and the offsets of the pages that are no frames."""
    scans, others = [], []
    for place, series in enumerate(file.series):
        unnamed_macro = series.kind == "scn" and place == 0  # Leica's
        if unnamed_macro or ASSOCIATED.fullmatch(series.name):
            others += series.levels
        else:
            scans.append(series)
            if series.kind not in ("generic", "shaped"):  # there, tifffile only guesses at levels
                others += series.levels[1:]
    offsets = {page.offset for series in others for page in series if page is not None}
    return (scans, offsets) if scans else (file.series, set())


def _channels(series: TiffPageSeries) -> list[list[TiffPage]]:
    """Group a series' pages into frames, by the axes that OME, ImageJ or a microscope names."""
    pages = [page.aspage() for page in series if page is not None]
    shape = series.shape[: series.ndim - series.keyframe.ndim]
    if series.is_truncated:  # in a stack of over 4 GiB, ImageJ gives only the first page its tags
        pages = [_following(pages[0], n) for n in range(math.prod(shape))]
    places = np.arange(len(pages)).reshape(shape)  # it fails if some lie in other files
    axis = series.axes[: len(shape)].find("C")
    if axis < 0:
        return [[page] for page in pages if not (page.is_reduced or page.is_mask)]
    rows = np.moveaxis(places, axis, -1).reshape(math.prod(shape) // shape[axis], -1)
    return [[pages[place] for place in row] for row in rows]


def _following(first: TiffPage, place: int) -> TiffPage:
    page = copy.copy(first)
    page.dataoffsets = tuple(offset + place * first.nbytes for offset in first.dataoffsets)
    return page


def _lab_image(values: NDArray, page: TiffPage) -> Image.Image:
    """Return L*a*b* values as an 8-bit image, which Pillow can convert to RGB."""
    high_bytes = (values >> (page.bitspersample - 8)).astype(np.uint8)
    if page.photometric == PHOTOMETRIC.ICCLAB:  # its a* and b* are unsigned
        high_bytes[..., 1:] ^= 128
    return Image.frombytes("LAB", values.shape[1::-1], high_bytes.tobytes())


def _light(values: NDArray, page: TiffPage) -> NDArray:
    """Convert a page's values so that higher ones are brighter, and a palette's are colours."""
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        colours = page.colormap.T
        colours = (colours >> 8).astype(np.uint8) if values.dtype.itemsize == 1 else colours
        return colours[values[..., 0].astype(np.uint16)]
    if page.photometric not in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.SEPARATED):
        return values
    if values.dtype.kind == "b":
        return ~values
    full = 2**page.bitspersample - 1 if values.dtype.kind == "u" else 1
    light = full - values
    if values.shape[2] < 4:
        return light
    return (light[..., :3] * (light[..., 3:4] / np.float32(full))).astype(values.dtype)  # CMYK


def upright(values: NDArray, orientation: object) -> NDArray:
    """Turn and mirror (H, W, C) values as the orientation tag of TIFF and EXIF says."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    return values[::-1] if orientation in (3, 4, 7, 8) else values
