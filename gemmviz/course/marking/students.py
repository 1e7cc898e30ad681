"""Whose each file is, going by the names that Canvas and Moodle give in their exports."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

_CANVAS = re.compile(r"(?P<name>[^/_]+)_(?:LATE_|late_)?(?P<canvas>\d+)_\d+_")  # then the file's own number
_MOODLE = re.compile(r"(?P<name>[^/]+?)_(?P<moodle>\d+)_assignsubmission_[a-z]+_?")


class Student(NamedTuple):
    name: str
    canvas: str = ""  # the user's number there
    moodle: str = ""  # the participant's


def owners_of(paths: list[str]) -> Iterator[tuple[Student, str]]:
    """With each file's path in its student's own work. Otherwise a student has one folder, zip or file."""
    parts = groupby((path.partition("/") for path in paths), lambda each: each[0])
    tops = [(top, [rest for *_, rest in own]) for top, own in parts]
    # Canvas numbers every file, so a beginning that two share, as in lab_2_2026_ann.py, is not its own.
    uses = Counter(found[0] for top, _ in tops if (found := _CANVAS.match(top)))
    for top, inside in tops:
        if (found := _MOODLE.match(top) or _CANVAS.match(top)) and uses[found[0]] < 2:
            yield from (
                (Student(**found.groupdict()), f"{top[found.end() :]}/{x}".strip("./")) for x in inside
            )
        elif all(inside) and (len(tops) == 1 or _is_an_export(inside)):
            yield from owners_of(inside)
        else:
            name = re.sub(r"(?i)\.zip$" if all(inside) else r"(?<=.)\.\w+(\.txt|\.json)?$", "", top)
            yield from ((Student(name), rest or top) for rest in inside)


def _is_an_export(paths: list[str]) -> bool:
    found = [_MOODLE.match(path) or _CANVAS.match(path) for path in paths]
    return all(found) and len({each["name"] for each in found if each}) > 1
