"""From a user's kernel and its launch to a config. It takes what the checker takes, and needs no GPU."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import replace

from gemmviz.checker.launch import Sides, parse_kernel, parse_launch
from gemmviz.checker.parameters import parameter_roles, scalar_names
from gemmviz.compiling.kernels import pickled
from gemmviz.configs import parse_config
from gemmviz.families import OWN
from gemmviz.kernels.own import OwnKernel
from gemmviz.shapes import Shape

Launcher = Callable[[int, int, int], object]  # from m, n and k to what `launched_on` takes


def own_kernel(name: object, kernel: object) -> OwnKernel:
    """The kernel under a name, still without a launch."""
    if not isinstance(name, str) or not name.strip() or _is_a_rung(name):
        raise ValueError(f"{name!r} cannot name your kernel: use text that is not the name of a config.")
    parameter_roles(function := parse_kernel(kernel))  # refuses a function that takes too few
    return OwnKernel(OWN.name, label=name, pickled=pickled(function))


def _is_a_rung(name: str) -> bool:
    try:
        parse_config(name)
    except ValueError:
        return False
    return True


def launched(
    kernel: OwnKernel,
    shape: Shape,
    grid: Sides,
    block: Sides,
    shared_bytes: int | None = None,
    scalars: Mapping[str, object] | None = None,
) -> OwnKernel:
    function = pickle.loads(kernel.pickled)
    launch = parse_launch(function, shape, grid, block, shared_bytes=shared_bytes, **(scalars or {}))
    if launch.refusal:
        raise ValueError(f"{kernel} cannot launch at {'×'.join(map(str, shape))}. {launch.refusal.message}")
    return replace(
        kernel,
        roles=launch.roles,
        flat=launch.flat,
        launch_grid=(*launch.grid,),
        launch_block=(*launch.block,),
        dynamic_bytes=launch.shared_bytes,
    )


def launched_on(kernel: OwnKernel, shape: Shape, launcher: Launcher) -> OwnKernel:
    """`launcher` gives (grid, block) or (grid, block, shared_bytes), or `check`'s keywords as a dict."""
    launch = launcher(*shape)
    if isinstance(launch, Mapping) and {"grid", "block"} <= launch.keys():
        names = set(scalar_names(pickle.loads(kernel.pickled))) - {"alpha", "beta", "grid", "block"}
        scalars = {name: launch[name] for name in names & launch.keys()}
        return launched(kernel, shape, launch["grid"], launch["block"], launch.get("shared_bytes"), scalars)
    if isinstance(launch, tuple | list) and len(launch) in (2, 3):
        return launched(kernel, shape, *launch)
    raise ValueError(f"The launch of {kernel} must give (grid, block), not {launch!r}.")
