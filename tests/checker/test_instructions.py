"""The machine against results that an H200 stored. `python -m studies.programs` compares all the programs."""

import random
from functools import cache

import pytest

import gemmviz as gv
from gemmviz.checker.sass.arithmetic import MEANINGS
from gemmviz.checker.sass.translation import checked_program
from gemmviz.compiling.toolkit import has_compiler, tool_version
from studies.programs.__main__ import agrees, on_cpu
from studies.programs.making import programs

pytestmark = pytest.mark.skipif(not has_compiler(), reason="needs the extra compile")
FIXED = [name for name in programs() if "random" not in name]
# The first reads parts of words from local memory.
RANDOM = ["random 22", *random.Random(0).sample([name for name in programs() if "random" in name], 3)]
result = cache(on_cpu)


@pytest.mark.parametrize("name", [*FIXED, *RANDOM])
def test_a_program_gives_the_gpus_results(name):
    assert agrees(name, result(name)), result(name)


def test_a_changed_meaning_is_seen(monkeypatch):
    monkeypatch.setitem(MEANINGS, "IABS", lambda op, a: a.word)
    assert not agrees("integers", on_cpu("integers"))


def test_those_programs_run_every_instruction_that_the_machine_computes():
    if not tool_version("ptxas").startswith("13.0"):
        pytest.skip("another compiler chooses other instructions")
    kernels = [gv.compile_kernel(programs()[name]).definition for name in (*FIXED, RANDOM[0])]
    assert MEANINGS.keys() <= {
        each.name for kernel in kernels for each in checked_program(kernel).instructions
    }
