"""Runs a program's instructions on the machine's threads."""

import re
from functools import reduce
from typing import Any

import numpy as np

from gemmviz.checker.machine import END, Comparison, Loop, Machine, integer, values_of
from gemmviz.checker.machine.program import Jump, Registers
from gemmviz.checker.report import Stop, unsupported
from gemmviz.checker.sass.arithmetic import FLAGS, MEANINGS
from gemmviz.checker.sass.listing import BARRIERS, IDLE, LOADS, Instruction
from gemmviz.checker.sass.memory import Memory
from gemmviz.checker.sass.registers import F32, F64, U32, RegisterFile

_INSTRUCTIONS_A_PASS = 4  # that take as long as a pass of a small loop in source


class Decoded:
    """An instruction, with its operands in one machine."""

    def __init__(self, memory: Memory, at: int, each: Instruction, is_fix: bool, swaps: bool) -> None:
        self.machine, self.at, self.is_fix, self.swaps = memory.machine, at, is_fix, swaps
        self.name, self.flags, self.width, operand = each.name, each.flags, each.width, memory.file.operand
        self.guard, self.uses_memory = each.guard and operand(each.guard), each.name in memory.meanings
        self.meaning: Any = memory.meanings.get(each.name) or MEANINGS.get(each.name)
        self.predicates = [operand(f"P{number}") for number in range(7)]  # which PR stands for
        try:
            if not self.uses_memory and not (self.meaning and FLAGS.issuperset(each.flags)):
                raise unsupported(f"the instruction {'.'.join((each.name, *each.flags))}")
            given = [operand("RZ" if text == "PR" else text) for text in each.operands]
        except Stop as stop:  # it matters only if a thread comes to it
            self.stop, self.meaning, self.uses_memory, given = stop, Decoded.halt, True, []
        self.outputs, self.inputs = given[: each.outputs], given[each.outputs :]
        self.outputs = given[0].words(each.width) if each.name in LOADS and given else self.outputs
        self.outputs = self.predicates if each.name == "R2P" else self.outputs
        self.file, self.places = memory.file, list[Any](x.place for x in given)
        self.run = self._multiply_add if re.fullmatch(r"FFMA R\d+(, R\d+){3}", each.text) else self._any

    def halt(self) -> None:
        raise self.stop

    def compared(self, left: np.ndarray, right: np.ndarray) -> None:
        if self.machine.shortener and not self.is_fix:
            self.machine.log.append(Comparison(self.at, integer(left), integer(right), self.machine.mask))

    def _multiply_add(self) -> None:
        """A short way for most of a product's instructions."""
        (to, a, b, c), words = self.places, self.file.values
        exact = words[a].view(F32).astype(F64) * words[b].view(F32) + words[c].view(F32)
        words[to] = exact.astype(F32).view(U32)

    def _any(self) -> None:
        where = self.guard.word if self.guard else None
        for _ in self.machine.only(where) if self.uses_memory and self.guard else [where]:
            results = self.meaning(self, *self.inputs)
            results = results if type(results) is tuple else (results,)
            for output, result in zip(self.outputs, results, strict=False):
                output.put(result, where)


class Processor:
    def __init__(self, machine: Machine, file: RegisterFile, starts: list[int]) -> None:
        self.machine, self.file, self.memory = machine, file, Memory(machine, file, starts)
        self.decoded, self.carried = machine.cached(self._decoded), machine.cached(self._carried)
        program = machine.run.program
        self.code, self.loops = program.instructions, {loop.head: loop for loop in program.loops}
        machine.passes = dict.fromkeys(self.loops.values(), 0)  # a jump may lead into one

    def _decoded(self, sites: range) -> list[Decoded]:
        code = self.code[sites.start : sites.stop]
        # To add floats in shared memory, a loop reads the cell and swaps it if it can. That read is no race.
        swaps = any("CAST" in each.flags for each in code)
        decoded, fixes = [], dict[str, bool]()
        for at, each in reversed([*zip(sites, code, strict=True)]):
            # A comparison that only decides an addition, as in a division, cannot change what a loop does.
            is_fix = [fixes.pop(name, False) for name in each.registers[0]] == [True]
            for name in each.registers[1]:
                fixes[name] = fixes.get(name, True) and "ADD" in each.text and name in each.guard
            decoded += [] if _is_control(each) else [Decoded(self.memory, at, each, is_fix, swaps)]
        return decoded[::-1]

    def step(self, sites: range, registers: Registers) -> Jump:
        machine, file, last, loop = self.machine, self.file, self.code[sites[-1]], self.loops.get(sites[0])
        file.values = [*(self._again(loop, registers) if loop else registers)]
        try:
            for op in self.decoded(sites):
                op.run()
        except (Stop, TypeError, AttributeError) as error:  # those two, for an operand of an unknown form
            stop = error if isinstance(error, Stop) else unsupported(self.code[op.at].text)
            raise Stop(stop.kind, stop.message, self.code[op.at].site) from None
        machine.run.passes += len(sites) // _INSTRUCTIONS_A_PASS
        for head in {sites.stop, last.target} & self.loops.keys():
            machine.passes[self.loops[head]] *= head < sites.stop  # a way in starts the count anew
        onwards: Jump = (sites.stop, file.values) if sites.stop < len(self.code) else END
        if last.name in IDLE or not _is_control(last):
            return onwards
        tests = [x for x in (last.guard or "PT", *last.operands[:-1]) if x.strip("!U")[0] == "P"]
        holds = integer(reduce(np.logical_and, (file.operand(test).word for test in tests)))
        if last.name not in BARRIERS:
            return machine.branch(holds, END if last.name == "EXIT" else (last.target, file.values), onwards)
        machine.branch(holds, END, onwards) if type(holds) is not int else None
        members = None if last.name == "BAR" else integer(file.operand([*last.operands, "~RZ"][0]).word)
        for _ in machine.only(values_of(holds) != 0):
            machine.barrier(sites[-1], onwards, members, True)
        return END if holds else onwards

    def _again(self, loop: Loop, registers: Registers) -> Registers:
        machine = self.machine
        is_marked = machine.shortener and loop.period and not machine.passes[loop] % loop.period
        carried = self.carried(loop) if is_marked else []
        watched = [integer(registers[at].view(f"i{registers[at].itemsize}")) for at in carried]
        if (moved := machine.again(loop, watched)) is watched:
            return registers
        machine.phase += 1  # the skipped passes may hold barriers
        new = {at: values_of(each).ravel() for at, each in zip(carried, moved, strict=True)}
        return [new.get(at, old).astype(old.dtype, copy=False) for at, old in enumerate(registers)]

    def _carried(self, loop: Loop) -> list[int]:
        """The places of the registers that a pass may read before it writes them, and of local memory."""
        carried, written = set(), set[str]()
        for each in self.code[loop.sites.start : loop.sites.stop]:
            carried |= {self.file.places[name] for name in each.registers[1] if name not in written}
            written.update(() if each.guard else each.registers[0])
        return [*carried, *range(len(self.file.places), len(self.file.values))]


def _is_control(each: Instruction) -> bool:
    is_unknown = each.name == "BAR" and ("SYNC" not in each.flags or len(each.operands) > 1)
    return not is_unknown and (each.name in (*BARRIERS, *IDLE) or each.target is not None)
