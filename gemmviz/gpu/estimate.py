"""A crude guess of how long measuring will take, for progress and for the time cap. Needs no GPU."""

import math

from gemmviz.configs import Config
from gemmviz.devices import Device
from gemmviz.families import OWN
from gemmviz.gpu.case import Case
from gemmviz.problem import Problem

ROW_SECONDS = 0.01
POWER_SECONDS = 0.3


def _share_of_fp32_peak(config: Config, problem: Problem) -> float:
    if config.family.has_square_tile:
        return min(4e-4 * config.tile_k**3, 0.018 * config.tile_k, 0.12)
    if config.family.teaching:  # coalesced reads follow x, and a transposed operand turns them
        along_x = problem.layout[0] == "t" if config.family.x_down_rows else problem.layout[1] == "n"
        return 0.07 if along_x else 0.007
    if config.family is OWN:  # nothing is known of it, and a student's kernel is often slow
        return 0.02
    if config.family.splits_floats:
        return 1.5
    if problem.element.tensor_cores:
        return 5.0 if problem.row_bytes("a") % 16 == 0 and problem.row_bytes("b") % 16 == 0 else 1.0
    return 0.55


def launch_seconds(config: Config, problem: Problem, device: Device) -> float:
    """Good to a factor of two or so."""
    peak = device.sms * 256 * 1.5e9 if math.isnan(device.fp32_flops) else device.fp32_flops
    flops = problem.flops
    if config.tile_m:  # whole tiles, in whole waves
        blocks = math.prod(config.tiles(problem.m, problem.n)) * config.split_k * problem.batch
        flops = 2 * config.tile_m * config.tile_n * problem.k // config.split_k * max(blocks, device.sms)
    return 2e-6 + flops / (peak * _share_of_fp32_peak(config, problem))


def expected_seconds(case: Case, device: Device) -> float:
    """What a row costs: a verified launch, the timed ones, and the power window."""
    launch = launch_seconds(case.config, case.problem, device)
    if case.sm_partition:
        launch *= device.sms / case.sm_partition
    seconds = ROW_SECONDS + launch * (5 if launch < 0.02 else 2)
    return seconds + POWER_SECONDS + 2 * launch if case.power else seconds
