"""Tells a file's format by its first bytes, or else by its name."""

import re
from pathlib import PurePath

HEAD = 512  # bytes tell every format here
SIGNATURES = {
    "camera raw": rb"II\*\0.{4}CR|IIR[OS]|IIU\0|FUJIFILMCCD|.{4}ftypcrx ",
    "DICOM": rb".{128}DICM",  # its preamble may pose as a TIFF
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "WebP": rb"RIFF.{4}WEBP",
    "GIF": rb"GIF8[79]a",
    "AVIF": rb".{4}ftyp(.{4}){0,6}avi[fs]",
    "HEIC": rb".{4}ftyp(he[iv][cxms]|m[is]f1)",
    "PPM": rb"P[1-6f]\s+(#[^\n]*\s+)*\d+\s+(#[^\n]*\s+)*\d+\s",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "PDF": rb"%PDF-",
    "PostScript": rb"%!PS",
}
READ = {"PNG", "JPEG", "TIFF", "BMP", "WebP", "GIF", "AVIF", "HEIC", "PPM", "JPEG 2000"}
# These have no signature here, or would pass for a TIFF or a JPEG and give only a preview.
OTHER_EXTENSIONS = {
    "camera raw": "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf raw "
    "rw2 rwl sr2 srf srw x3f",
    "DICOM": "dcm dicom ima",
    "a microscope's own": "czi dm3 dm4 ims lif mrc mrxs nd2 oib oir vsi zvi",
    "a scanner's own": "mha mhd nii nrrd",
    "a map's own": "ecw hgt img nitf ntf sid",
    "a sidecar's": "msk ovr thm",
    "a video": "3g2 3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv vob webm wmv",
    "JPEG XL": "jxl",
    "Photoshop": "psb psd",
    "OpenEXR": "exr",
    "FITS": "fit fits fts",
    "SVG": "svg svgz",
    **{name.upper(): name for name in ("dds", "hdr", "ico", "jxr", "pcx", "qoi", "tga", "xcf")},
}
POSING_AS = {
    "TIFF": ("camera raw", "a microscope's own", "a sidecar's"),
    "JPEG": ("a microscope's own", "a sidecar's"),
}
_BY_EXTENSION = {
    f".{extension}": name for name, text in OTHER_EXTENSIONS.items() for extension in text.split()
}


def format_by_content(head: bytes) -> str | None:
    return next((name for name, start in SIGNATURES.items() if re.match(start, head, re.S)), None)


def format_of(name: str, head: bytes) -> str | None:
    """Tell a format by the content, unless the name is that of one which poses as another."""
    named = _BY_EXTENSION.get(PurePath(name.lower().removesuffix(".gz")).suffix)
    content = format_by_content(head)
    return named if content is None or named in POSING_AS.get(content, ()) else content


def not_read(format_name: str) -> str:
    """Word the reason for skipping a file of this format."""
    part = "its frames" if format_name == "a video" else "it"
    return f"in {format_name} format, which is not read; export {part} as PNG or TIFF"
