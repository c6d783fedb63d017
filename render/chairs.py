"""Ten chairs built from boards and rods, so that a fresh clone needs no download.

Lengths are in metres; +y is up, and a chair faces +z.
"""

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
from trimesh import Trimesh, creation, transformations

from render.triangles import Material, Triangles

Point = Sequence[float]
SIDES = -1, 1
OAK, WALNUT, PINE = (0.42, 0.24, 0.09), (0.10, 0.05, 0.02), (0.72, 0.55, 0.30)
STEEL, BLACK, CREAM = (0.45, 0.46, 0.48), (0.02, 0.02, 0.02), (0.80, 0.76, 0.66)
RED, GREEN, BLUE = (0.50, 0.03, 0.03), (0.08, 0.28, 0.12), (0.06, 0.15, 0.50)


def built_in_chairs() -> dict[str, list[Triangles]]:
    builders = _bar, _club, _deck, _director, _ladder, _office, _rocking, _tube, _tulip, _windsor
    return {build.__name__.lstrip("_"): build() for build in builders}


def _bar() -> list[Triangles]:
    legs = [_rod(0.014, (0.2 * x, 0, 0.2 * z), (0.1 * x, 0.78, 0.1 * z)) for x, z in _corners()]
    rails = _rod(0.012, *_arc(0.23, 0.28, 0, 360, 13)), _rod(0.025, *_arc(0.18, 0.98, -70, 70, 6))
    posts = [_rod(0.01, (x, 0.78, z), (x, y, z)) for x, y, z in _arc(0.18, 0.98, -45, 45, 2)]
    return [_paint(STEEL, *legs, *rails, *posts), _paint(RED, _disc(0.19, 0.76, 0.83))]


def _club() -> list[Triangles]:
    body = _board((0.6, 0.24, 0.7), (0, 0.2, 0)), _board((0.9, 0.72, 0.18), (0, 0.44, -0.36), 6)
    arms = [_board((0.16, 0.46, 0.74), (0.37 * x, 0.31, 0)) for x in SIDES]
    rolls = [_rod(0.1, (0.38 * x, 0.54, -0.3), (0.38 * x, 0.54, 0.38)) for x in SIDES]
    cushion = _board((0.57, 0.12, 0.64), (0, 0.38, 0.05))
    return [_paint(GREEN, *body, *arms, *rolls, cushion), _paint(WALNUT, *_legs(0.35, 0.09, 0.04))]


def _deck() -> list[Triangles]:
    struts = (0, 0.5, 0.85, -0.5), (0, -0.6, 0.36, 0.45), (0, -0.55, 0.62, -0.23)
    frame = [
        _rod(0.018, (0.29 * x, a, b), (0.29 * x, c, d)) for x in SIDES for a, b, c, d in struts
    ]
    cloth = _board((0.54, 0.8, 0.012), (0, 0.54, -0.25), 39)
    seat = _board((0.54, 0.012, 0.47), (0, 0.295, 0.225), 16)
    return [_paint(PINE, *frame), _paint(BLUE, cloth, seat)]


def _director() -> list[Triangles]:
    legs = [_rod(0.018, (0.26 * x, 0, 0.2 * z), (-0.26 * x, 0.48, 0.2 * z)) for x, z in _corners()]
    posts = [
        _rod(0.016, (0.26 * x, 0.48, 0.2 * z), (0.26 * x, 0.8 - 0.12 * z, 0.2 * z))
        for x, z in _corners()
    ]
    rails = [_board((0.05, 0.025, 0.48), (0.26 * x, y, 0)) for x in SIDES for y in (0.01, 0.68)]
    cloth = _board((0.52, 0.012, 0.4), (0, 0.48, 0)), _board((0.52, 0.17, 0.012), (0, 0.83, -0.2))
    return [_paint(PINE, *legs, *posts, *rails), _paint(BLACK, *cloth)]


def _ladder() -> list[Triangles]:
    posts = [_board((0.04, 0.7, 0.04), (0.19 * x, 0.8, -0.19)) for x in SIDES]
    slats = [_board((0.38, 0.06, 0.015), (0, y, -0.19)) for y in (0.62, 0.78, 0.94, 1.1)]
    seat = _board((0.44, 0.04, 0.44), (0, 0.45, 0))
    return [_paint(OAK, *_legs(0.19, 0.45, 0.022), *posts, *slats, seat)]


def _office() -> list[Triangles]:
    spokes = [_rod(0.02, (0, 0.12, 0), end) for end in _arc(0.32, 0.06, 0, 288, 5)]
    wheels = [
        _rod(0.03, (x - 0.02, y, z), (x + 0.02, y, z)) for x, y, z in _arc(0.32, 0.03, 0, 288, 5)
    ]
    stem = _rod(0.025, (0, 0.1, 0), (0, 0.44, 0), (0, 0.44, -0.27), (0, 0.8, -0.31))
    pads = _board((0.48, 0.08, 0.46), (0, 0.5, 0)), _board((0.42, 0.42, 0.07), (0, 0.88, -0.28), 8)
    return [_paint(STEEL, *spokes, stem), _paint(BLACK, *wheels, *pads)]


def _rocking() -> list[Triangles]:
    curve = [(0.45 * z * z - 0.02, z) for z in np.linspace(-0.55, 0.45, 8)]
    runners = [_rod(0.02, *((0.22 * x, y, z) for y, z in curve)) for x in SIDES]
    slats = [_board((0.055, 0.7, 0.015), (x, 0.74, -0.3), 15) for x in np.linspace(-0.2, 0.2, 5)]
    arms = [
        _rod(0.02, (0.24 * x, 0.4, 0.21), (0.24 * x, 0.62, 0.21), (0.22 * x, 0.62, -0.27))
        for x in SIDES
    ]
    boards = _board((0.5, 0.035, 0.48), (0, 0.4, 0)), _board((0.5, 0.1, 0.03), (0, 1.08, -0.39), 15)
    return [_paint(WALNUT, *runners, *_legs(0.22, 0.4, 0.02), *slats, *arms, *boards)]


def _tube() -> list[Triangles]:
    bends = (0, -0.26), (0, 0.24), (0.44, 0.24), (0.44, -0.2), (0.86, -0.26)
    tubes = [_rod(0.014, *((0.24 * x, y, z) for y, z in bends)) for x in SIDES]
    tie = _rod(0.014, (-0.24, 0, -0.26), (0.24, 0, -0.26))
    pads = (
        _board((0.48, 0.04, 0.42), (0, 0.46, 0.02)),
        _board((0.48, 0.2, 0.03), (0, 0.76, -0.23), 8),
    )
    return [_paint(STEEL, *tubes, tie), _paint(RED, *pads)]


def _tulip() -> list[Triangles]:
    outline = [(0, 0), (0.26, 0), (0.07, 0.05), (0.03, 0.2), (0.06, 0.38), (0.25, 0.45), (0, 0.45)]
    foot = creation.revolve(outline, sections=20)
    shell = creation.revolve([(0.25, 0.45), (0.3, 0.62), (0.32, 0.82)], np.pi, sections=10)
    upright = transformations.rotation_matrix(-np.pi / 2, [1, 0, 0])
    body = (part.apply_transform(upright) for part in (foot, shell))
    return [_paint(CREAM, *body), _paint(BLUE, _disc(0.22, 0.45, 0.49))]


def _windsor() -> list[Triangles]:
    legs = [_rod(0.018, (0.24 * x, 0, 0.24 * z), (0.13 * x, 0.44, 0.13 * z)) for x, z in _corners()]
    bow = [(0.23 * np.cos(a), 0.46 + 0.48 * np.sin(a) ** 0.5, -0.12 - 0.16 * np.sin(a))
           for a in np.linspace(0, 3.14, 9)]  # fmt: skip
    spindles = [_rod(0.007, (0.7 * x, 0.46, -0.17), (x, y, z)) for x, y, z in bow[2:-2]]
    return [_paint(OAK, *legs, _disc(0.25, 0.43, 0.47), _rod(0.016, *bow), *spindles)]


def _corners() -> list[tuple[int, ...]]:
    return list(product(SIDES, repeat=2))


def _legs(spread: float, height: float, radius: float) -> list[Trimesh]:
    feet = [(spread * x, spread * z) for x, z in _corners()]
    return [_rod(radius, (x, 0, z), (x, height, z)) for x, z in feet]


def _arc(radius: float, height: float, first: float, last: float, points: int) -> list[Point]:
    """Return points on a level circle, from `first` to `last` degrees from the chair's back."""
    angles = np.radians(np.linspace(first, last, points))
    return [(radius * np.sin(angle), height, -radius * np.cos(angle)) for angle in angles]


def _board(extents: Point, centre: Point, lean: float = 0) -> Trimesh:
    """Make a box whose top leans backwards by `lean` degrees."""
    placement = transformations.rotation_matrix(-np.radians(lean), [1, 0, 0])
    return creation.box(extents, placement).apply_translation(centre)


def _rod(radius: float, *through: Point) -> Trimesh:
    lengths = (creation.cylinder(radius, segment=ends, sections=11) for ends in pairwise(through))
    return sum(lengths, Trimesh())


def _disc(radius: float, bottom: float, top: float) -> Trimesh:
    return creation.cylinder(radius, segment=[(0, bottom, 0), (0, top, 0)], sections=24)


def _paint(colour: Point, *shapes: Trimesh) -> Triangles:
    return Triangles(np.concatenate([part.triangles for part in shapes]), Material((*colour, 1.0)))
