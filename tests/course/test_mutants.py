"""A seeded sample of the mutation test, which `python -m studies.mutants.grading` runs whole."""

import random

import pytest

from studies.mutants.grading import disagreement, graded, judged
from studies.mutants.making import mutants

ON_GPU = judged()
RIGHT = sorted(ON_GPU.index[ON_GPU == "right"])
SAMPLE = [
    *random.Random(0).sample(RIGHT, 20),
    *random.Random(0).sample(sorted({*ON_GPU.index} - {*RIGHT}), 100),
]


def test_the_verdicts_are_of_todays_mutants_and_of_every_kind():
    assert len(ON_GPU) >= 2000 and {*ON_GPU.index} <= mutants().keys()
    assert {mutants()[name].kind for name in SAMPLE} == {"index", "bound", "guard", "step", "barrier", "type"}


@pytest.mark.parametrize("name", SAMPLE)
def test_grading_agrees_with_the_gpu(name, no_compiler):
    assert not disagreement(mutants()[name], graded(mutants()[name]), ON_GPU[name])
