"""Names for whole clusters and their parts. A part keeps its own name if its cluster gets one."""

from collections import Counter
from collections.abc import Mapping, Sequence

from uvl.labelling.log import GROUP, UNGROUP, Step


def group_sizes(steps: Sequence[Step]) -> dict[str, int]:
    """For each picture that these standing steps named with a group, the size of that group."""
    naming = (step for step in steps if step.action in (GROUP, UNGROUP))
    entries = (entry for step in naming for entry in step.entries if entry.identity)
    return {entry.identity: int(entry.was) for entry in entries}


def outside_named_parts(
    members: Sequence[str], grouped: Mapping[str, str], sizes: Mapping[str, int]
) -> list[str]:
    """The members that take a group's new name, since they lie in no part that has its own.

    An earlier result kept no sizes. There, any name but the group's most frequent is a part's.
    """
    earlier = Counter(grouped.get(member) for member in members if member not in sizes)
    usual = next(iter(earlier.most_common(1)), (None, 0))[0]

    def is_own(member: str) -> bool:
        if member not in grouped:
            return True
        return sizes[member] >= len(members) if member in sizes else grouped[member] == usual

    return list(filter(is_own, members))
