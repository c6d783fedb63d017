"""The flags of each command, as its help lists them."""

import importlib
import io
import re
from contextlib import redirect_stdout, suppress

STUDIES = "table1", "table2", "table3", "sevens-nines", "sweep", "suite", "capsules"
UNMOVED = {"render": "render.cli"} | {name: f"studies.cli {name}" for name in STUDIES}
RELEASED = UNMOVED | {"train": "experiment.train", "predict": "experiment.predict"}
RELEASED["sort"] = "sorting.cli"
PRESENT = UNMOVED | {name: f"uvl.cli.{name}" for name in ("train", "predict", "sort")}


def all_flags(commands):
    return {name: flags(command) for name, command in commands.items()}


def flags(command):
    """Each flag in the command's help, and `flag=choice` for each choice that it lists."""
    module, *words = command.split()
    with redirect_stdout(io.StringIO()) as text, suppress(SystemExit):
        importlib.import_module(module).main([*words, "--help"])
    found, plain = set(), re.sub(r"\x1b\[[\d;]*m", "", text.getvalue())
    for entry in re.findall(r"^  (-\S.*?)(?:  |$)", plain, re.MULTILINE):
        for flag, choices in re.findall(r"(?:^|, )(-[\w.+-]+)(?: \{(.*?)\})?", entry):
            found |= {flag, *(f"{flag}={choice}" for choice in choices.split(",") if choice)}
    return sorted(found)
