"""Runs a program's instructions on the machine's threads."""

import re
from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any

import numpy as np

from gemmviz.checker.machine import END, Comparison, Loop, Machine, integer, values_of
from gemmviz.checker.machine.program import Jump, Registers
from gemmviz.checker.report import Stop, unsupported
from gemmviz.checker.sass.arithmetic import FLAGS, MEANINGS
from gemmviz.checker.sass.listing import Instruction, tests_of
from gemmviz.checker.sass.memory import ATOMICS, LOADS, STORES, Memory, words_of
from gemmviz.checker.sass.registers import RegisterFile

# The compiler writes NOP for a __syncwarp() at which it knows the warp to be together.
WARP_BARRIERS = ("WARPSYNC", "NOP")
_IDLE = {
    "label",
    "jump",
    "BRA",
    "EXIT",
    "BSSY",
    "BSYNC",
    "BREAK",
    "YIELD",
    "MEMBAR",
    "ERRBAR",
    "CGAERRBAR",
    "CCTL",
}
_INSTRUCTIONS_A_PASS = 16  # that take as long as a pass of a small loop in source
_is_predicate = re.compile(r"U?P[\dT]$").match


def outputs_of(each: Instruction) -> int:
    """How many of its operands it writes. They come first."""
    if each.name in ("PLOP3", "SHFL", "ATOM", "ATOMG") or (
        each.name == "LOP3" and _is_predicate(each.operands[0])
    ):
        return 2
    if each.name in (*STORES, "RED", "REDG", "LDGSTS", "BAR", "DEPBAR", *_IDLE, *WARP_BARRIERS):
        return 0
    return (
        len(each.operands) - 1
        if "VOTE" in each.name
        else 1 + len([*takewhile(_is_predicate, each.operands[1:])])
    )


@lru_cache(maxsize=2**14)
def registers_of(each: Instruction) -> tuple[list[str], list[str]]:
    """Those that it writes, and those that it reads. Of a pair, only the first is named, except by a load."""
    names, count = (
        [re.findall(r"\bU?[RP]\d+", text) for text in (*each.operands, each.guard)],
        outputs_of(each),
    )
    written, read = ([name for some in part for name in some] for part in (names[:count], names[count:]))
    more = range(1, each.width // 4 if each.name in LOADS else 1)
    return written + [f"R{int(name[1:]) + word}" for name in written for word in more], read


class Decoded:
    """An instruction, with its operands in one machine."""

    def __init__(self, memory: Memory, at: int, each: Instruction, is_watched: bool) -> None:
        self.memory, self.machine, self.at, operand = memory, memory.machine, at, memory.file.operand
        self.name, self.site, self.texts, guard, self.flags, self.text = each
        self.width, self.is_watched, self.guard = each.width, is_watched, operand(guard) if guard else None
        if self.name in (*LOADS, *STORES, *ATOMICS, "LDGSTS", "LDGDEPBAR", "DEPBAR"):
            self.run, self.outputs = (
                self._use_memory,
                [*map(operand, self.texts[: outputs_of(each)])][: len(self.texts)],
            )
            return
        self.meaning = MEANINGS.get(self.name) or MEANINGS.get(".".join((self.name, *self.flags)))
        if (
            not self.meaning
            or not FLAGS.issuperset(self.flags)
            or (self.name == "HFMA2" and self.texts[1:3] != ("-RZ", "RZ"))
        ):
            raise unsupported(f"the instruction {'.'.join((self.name, *self.flags))}")
        self.predicates = [operand(f"P{number}") for number in range(7)]  # which PR stands for
        outputs, inputs = self.texts[: outputs_of(each)], self.texts[outputs_of(each) :]
        self.outputs = self.predicates if self.name == "R2P" else [*map(operand, outputs)]
        self.run, self.inputs = self._compute, [operand(x) for x in inputs if x != "PR"]

    def narrowed(self) -> "Decoded":
        (other := copy(self)).width = 4
        return other

    def compared(self, left: np.ndarray, right: np.ndarray) -> None:
        if self.machine.shortener:
            self.machine.log.append(Comparison(self.at, integer(left), integer(right), self.machine.mask))

    def _compute(self) -> None:
        results, where = self.meaning(self, *self.inputs), self.guard and self.guard.word
        if type(results) is not tuple:
            return self.outputs[0].put(results, where)
        for output, result in zip(self.outputs, results, strict=False):
            output.put(result, where)

    def _use_memory(self) -> None:
        machine, mask, where = self.machine, self.machine.mask, self.guard and self.guard.word
        machine.mask = mask if where is None else machine.mask_of((mask.on & where).tobytes())
        if machine.mask.count:
            self._access(where)
        machine.mask = mask

    def _access(self, where: Any) -> None:
        memory, texts, operand = self.memory, self.texts[len(self.outputs) :], self.memory.file.operand
        if self.name in LOADS:
            words = memory.read(self, memory.addresses(self.name, texts[0]))
            for output, word in zip(words_of(self.outputs[0], self.width), words, strict=True):
                output.put(word, where)
        elif self.name in STORES:
            words = [each.bits for each in words_of(operand(texts[1]), self.width)]
            memory.write(self, memory.addresses(self.name, texts[0]), words)
        elif self.name in ATOMICS:
            old = memory.update(self, memory.addresses(self.name, texts[0]), [*map(operand, texts[1:])])
            for output, result in zip(reversed(self.outputs), (old, np.ones(1, bool)), strict=False):
                output.put(result, where)
        elif self.name == "LDGSTS":
            memory.copy(self, *texts)
        elif self.name == "LDGDEPBAR":
            memory.groups = memory.groups + self.machine.mask.on
        elif texts[0] == "SB0":
            memory.wait(int(texts[1], 16))


class Processor:
    def __init__(self, machine: Machine, file: RegisterFile, starts: dict[int, int]) -> None:
        self.machine, self.file, self.memory = machine, file, Memory(machine, file, starts)
        self.code, self.decoded = machine.run.program.instructions, machine.cached(self._decoded)
        self.carried = machine.cached(self._carried)
        machine.passes = dict.fromkeys(machine.run.program.loops, 0)  # a jump may lead into one

    def _decoded(self, sites: range) -> list[Callable[[], None]]:
        """What the machine does not know matters only if a thread comes to it."""
        # There is no instruction that adds floats in shared memory: a loop reads the cell, and swaps it if it can.
        swaps, runs = any("CAST" in self.code[at].flags for at in sites), []
        for at in sites:
            if (each := self.code[at]).name in (*_IDLE, *WARP_BARRIERS) or _is_barrier(each):
                continue
            try:
                runs.append(Decoded(self.memory, at, each, swaps and each.name == "LDS").run)
            except Stop as stop:
                runs.append(partial(self._halt, stop, each))
        return runs

    def _halt(self, stop: Stop, each: Instruction) -> None:
        if (self.machine.mask.on & self.file.operand(each.guard or "PT").word).any():
            raise Stop(stop.kind, stop.message, each.site)

    def step(
        self, sites: range, loop: Loop | None, following: int, target: int | None, registers: Registers
    ) -> Jump:
        """An empty step enters its loop, and the next begins each pass."""
        machine, file = self.machine, self.file
        file.values = [*(self._again(loop, registers) if loop and sites else registers)]
        if loop and not sites:
            machine.enter(loop)
            return following, registers
        for run in self.decoded(sites):
            run()
        machine.run.passes += len(sites) // _INSTRUCTIONS_A_PASS
        last, onwards = self.code[sites[-1]], (following, file.values)
        if _is_barrier(last) or last.name in WARP_BARRIERS:
            members = integer(file.operand(last.operands[0]).word) if last.operands else -1
            return machine.barrier(sites[-1], onwards, None if last.name == "BAR" else members, True)
        if target is None:
            return onwards
        holds = integer(
            np.logical_and.reduce(
                np.broadcast_arrays(*(file.operand(x).word for x in ("PT", *tests_of(last))))
            )
        )
        return machine.branch(holds, (target, () if last.name == "EXIT" else file.values), onwards)

    def _again(self, loop: Loop, registers: Sequence[np.ndarray]) -> Registers:
        machine = self.machine
        if not machine.shortener or not loop.period or machine.passes[loop] % loop.period:
            return machine.again(loop, registers)
        carried = self.carried(loop)
        watched = [integer(registers[at].view(f"i{registers[at].itemsize}")) for at in carried]
        if (moved := machine.again(loop, watched)) is watched:
            return registers
        machine.phase += 1  # the skipped passes may hold barriers
        new = {
            at: values_of(x).astype(registers[at].dtype).ravel() for at, x in zip(carried, moved, strict=True)
        }
        return [new.get(at, old) for at, old in enumerate(registers)]

    def _carried(self, loop: Loop) -> list[int]:
        """The places of the registers that a pass may read before it writes them, and of local memory."""
        carried, written = set(), set[str]()
        for each in self.code[loop.sites.start : loop.sites.stop]:
            outputs, inputs = registers_of(each)
            carried |= {self.file.places[name] for name in inputs if name not in written}
            written.update(() if each.guard else outputs)
        return [*carried, *range(len(self.file.places), len(self.file.values))]


def _is_barrier(each: Instruction) -> bool:
    return each.name == "BAR" and "SYNC" in each.flags and len(each.operands) == 1


def finish(_: Registers) -> Jump:
    return END
