"""The colours that a binary STL keeps in each face's two spare bytes, five bits to a channel."""

import numpy as np

from render.triangles import PLAIN, Floats

HEADER_BYTES, COUNT_BYTES = 80, 4
FACE = np.dtype([("geometry", "V48"), ("colour", "<u2")])


def stl_colours(content: bytes) -> Floats | None:
    """(F, 3, 4), or None if the file has no colours."""
    start = HEADER_BYTES + COUNT_BYTES
    count = int.from_bytes(content[HEADER_BYTES:start], "little")
    if len(content) != start + count * FACE.itemsize:  # it is text
        return None
    packed = np.frombuffer(content, FACE, offset=start)["colour"]
    flagged, channels = packed >= 2**15, (packed[:, None] >> [0, 5, 10] & 31) / 31
    colours = np.tile(PLAIN.colour, (count, 1))
    if len(shared := content[:HEADER_BYTES].partition(b"COLOR=")[2][:3]) == 3:
        # Materialise's way: a flagged face takes the header's colour. So do all, if none is set.
        own = ~flagged & packed.any()
        colours[:, :3] = np.where(own[:, None], channels, np.array(list(shared)) / 255)
    elif flagged.any():  # VisCAM's way: a flagged face has its own, with blue first
        colours[flagged, :3] = channels[flagged, ::-1]
    else:
        return None
    return np.repeat(colours[:, None], 3, axis=1)
