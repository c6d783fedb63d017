"""The numbers by which the keyboard gives the classes. A class keeps its number in every round."""

from itertools import count

from uvl.labelling.answers import class_names, disputed_names
from uvl.labelling.given import exported_labels
from uvl.records import Fit


def class_keys(fit: Fit) -> dict[str, int]:
    """Number the classes from 1. One that had no number takes the lowest that is free."""
    listed = fit.name_scores.names if fit.name_scores else ()
    given = sorted(set(exported_labels(fit).values()))
    names = dict.fromkeys([*listed, *class_names(fit), *disputed_names(fit), *given])
    # A class that has returned leaves its number to the one that took it meanwhile.
    owners = {key: name for name, key in fit.answers.keys.items() if name in names}
    free, keyed = (key for key in count(1) if key not in owners), set(owners.values())
    owners |= {next(free): name for name in names if name not in keyed}
    return {owners[key]: key for key in sorted(owners)}
