"""The contact sheet: a row of training views for each mesh, under its label and name."""

import numpy as np
from PIL import Image, ImageDraw

from render.folder import DatasetFolder

COLUMNS, MOST_ROWS = 12, 50
CELL, CAPTION = 128, 18  # pixels


def draw_sheet(folder: DatasetFolder, names: list[str]) -> None:
    images, labels = folder.map("train", "images"), folder.map("train", "labels")
    shown = names[:MOST_ROWS]
    sheet = Image.new("L", (COLUMNS * (CELL + 1), len(shown) * (CELL + CAPTION)), 225)
    for label, name in enumerate(shown):
        top = label * (CELL + CAPTION)
        caption = f"{label}  {name}".encode(errors="replace").decode()
        ImageDraw.Draw(sheet).text((4, top + 2), caption, fill=0, font_size=13)
        for column, place in enumerate(np.flatnonzero(labels == label)[:COLUMNS]):
            view = Image.fromarray(images[place]).resize((CELL, CELL), Image.Resampling.BOX)
            sheet.paste(view, (column * (CELL + 1), top + CAPTION))
    sheet.save(folder.sheet)
