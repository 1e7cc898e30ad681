"""The config that `gemm` uses when it is given none."""

from gemmviz.configs import Config, parse_config
from gemmviz.devices import Device
from gemmviz.problem import Problem


def choose_config(problem: Problem, device: Device, aligned: bool = True) -> Config:
    names = ["pipelined", "register"] if problem.dtype == "float32" else ["wgmma"] * aligned + ["mma"]
    return next(c for c in map(parse_config, names) if not c.refusal(problem, device))
