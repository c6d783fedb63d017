"""The labelled image sets in a folder."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from datamodules.files.labels import read_labels
from datamodules.files.listing import list_images

IMAGES, LABELS = "images", "labels.csv"


@dataclass
class LabelledSet:
    name: str
    folder: Path
    truth: dict[str, str]  # each labelled image's class, by its path

    @property
    def images(self) -> Path:
        return self.folder / IMAGES

    @property
    def classes(self) -> int:
        return len(set(self.truth.values()))


def find_sets(folder: Path, unpacked: Path) -> list[LabelledSet]:
    """Find the folders that hold `images` and `labels.csv`, and unpack zips of such."""
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {folder}; give one that holds the sets")
    homes = {file.stem: _unpacked(file, unpacked) for file in folder.glob("*.zip")
             if not (folder / file.stem).is_dir()}  # fmt: skip
    homes |= {file.parent.name: file.parent for file in folder.glob(f"*/{LABELS}")}
    if not homes:
        raise ValueError(f"{folder} holds no set; each needs NAME/{IMAGES}/ and NAME/{LABELS}")
    return [_read(name, home) for name, home in sorted(homes.items())]


def _read(name: str, folder: Path) -> LabelledSet:
    names = list_images(folder / IMAGES).names
    labels, classes = read_labels(str(folder / LABELS), folder / IMAGES, names)
    pairs = zip(names, labels.tolist(), strict=True)
    return LabelledSet(name, folder, {path: classes[label] for path, label in pairs if label >= 0})


def _unpacked(archive: Path, parent: Path) -> Path:
    folder = parent / archive.stem
    if not folder.exists():
        parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=parent) as scratch:
            try:
                with zipfile.ZipFile(archive) as packed:
                    packed.extractall(Path(scratch, "set"))
            except zipfile.BadZipFile as error:
                raise ValueError(f"{archive} is damaged, or no zip file") from error
            if not (labels := next(Path(scratch).rglob(LABELS), None)):
                raise ValueError(f"{archive} holds no {LABELS}; move it out of the sets")
            labels.parent.rename(folder)
    return folder
