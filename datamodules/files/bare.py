"""Strips a PNG or a JPEG of its metadata and its trailer, over which Pillow can fail."""

import re

PNG_PIXEL_CHUNKS = b"IHDR", b"PLTE", b"tRNS", b"IDAT"
PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
JPEG_END = b"\xff\xd9"
MARKER = re.compile(rb"\xff[^\0\xff\xd0-\xd7]")  # any but a restart
SCAN, EXIF, ADOBE, COMMENT = 0xDA, 0xE1, 0xEE, 0xFE
BETWEEN_SCANS, LONGEST_TABLES = (0xC4, SCAN, 0xDB, 0xDD), 1200


def bare_png(content: bytes) -> tuple[bytes, bytes]:
    """Return a PNG with only the chunks that hold pixels, and its EXIF."""
    kept, exif, place = [content[:8]], b"", 8
    while place < len(content) and (kind := content[place + 4 : place + 8]) != b"IEND":
        end = place + 12 + int.from_bytes(content[place : place + 4])
        if kind in PNG_PIXEL_CHUNKS:
            kept.append(content[place:end])
        elif kind == b"eXIf":
            exif = content[place + 8 : end - 4]
        place = end
    return b"".join([*kept, PNG_END]), exif


def bare_jpeg(content: bytes) -> tuple[bytes, bytes]:
    """Return a JPEG without metadata, up to its last scan and before `JPEG_END`, and its EXIF."""
    kept, exif, place, scanned = [content[:2]], b"", 2, False
    while found := MARKER.search(content, place):
        start, marker = found.start(), found[0][1]
        length = int.from_bytes(content[start + 2 : start + 4])
        if scanned and (marker not in BETWEEN_SCANS or length > LONGEST_TABLES):
            break
        place = start + 2 + length
        if marker == SCAN:
            following = MARKER.search(content, place)
            place, scanned = following.start() if following else len(content), True
        if marker == EXIF and content.startswith(b"Exif", start + 4):
            exif = exif or content[start + 4 : place]
        elif marker == ADOBE or not 0xE0 <= marker <= COMMENT:  # Adobe's tells the colour space
            kept.append(content[start:place])
    return b"".join(kept), exif
