"""A script that exports a split with the released code, and leaves it in the working folder."""

from pathlib import Path

from tests.folders import write_scenes
from tests.helpers import sort, write_answers

if __name__ == "__main__":
    write_scenes(Path("images"), [16, 12, 8])
    answers = write_answers(Path("answers.csv"), {f"000-{n}.png": "abc"[n] for n in range(3)})
    flags = "--config=paper/kmeans_mnist", "--data.size=8", "--clusters=3", "--answers", answers
    sort(Path("images"), Path("sorted"), *flags, "--split=0.25", "--files=link")
