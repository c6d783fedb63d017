"""A script that exports a split with the released code, and leaves it in the working folder."""

from pathlib import Path

import numpy as np
import tifffile

from tests.folders import scene, write_scenes
from tests.helpers import sort, write_answers

if __name__ == "__main__":
    write_scenes(Path("images"), [16, 12, 8])
    with tifffile.TiffWriter("images/slide.ome.tif") as slide:
        slide.write(np.asarray(scene(0, 50)), metadata={"Name": "scan"})
        slide.write(np.asarray(scene(7, 0)), metadata={"Name": "label"})
    given = {f"000-{n}.png": "abc"[n] for n in range(3)} | {"slide.ome.tif": "a"}
    answers = write_answers(Path("answers.csv"), given)
    flags = "--config=paper/kmeans_mnist", "--data.size=8", "--clusters=3", "--answers", answers
    sort(Path("images"), Path("sorted"), *flags, "--split=0.25", "--files=link")
