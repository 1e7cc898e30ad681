"""The dashboard's picture."""

import math
from contextlib import suppress

import xarray as xr

from gemmviz.analysis.roofline import roofline
from gemmviz.analysis.waves import quantisation
from gemmviz.configs import own_config
from gemmviz.devices import Device
from gemmviz.views.case import Case, problem_of
from gemmviz.views.dashboard.cards import cards
from gemmviz.views.dashboard.sources import Source
from gemmviz.views.drawing.markup import (
    DERIVED,
    FAINT,
    Content,
    alert,
    caption,
    columns,
    count,
    digits,
    heading,
    quantity,
    rect,
    svg,
    tag,
)
from gemmviz.views.measurements import shape_name
from gemmviz.views.versus import Versus
from gemmviz.views.widgets.occupancy import limit_bars, resident, warp_slots
from gemmviz.views.widgets.waterfall import explained


def with_model(source: Source, kind: str, case: Case, along: str, versus: Versus, target: str) -> Content:
    model = source.model(kind)
    drawn, p = cards(source, model, case, along)
    try:
        why = explained(model, case, versus, target)
    except ValueError as error:  # the rest still holds
        why = alert(str(error))
    speed = quantity(1e12 * float(p.tflops), "FLOP/s")
    outside = (
        tag("span", "outside the measured range: trust it less", class_="gv-flag") if p.outside else None
    )
    setting = f"{case['dtype']}, {case['cache']} cache"
    return [
        heading(
            _title(case),
            [f"predicted for {model.gpu} ({setting}): {speed}, {p.bound.item()} bound ", outside],
        ),
        drawn,
        why,
        _inside_an_sm(model.device, source, case, p),
    ]


def without_model(device: Device, home: Source, case: Case) -> Content:
    """What the rules alone say of a GPU that was not measured. Registers are those of the measured one."""
    config, model = own_config(case["config"]), home.model("physics")
    if config and (reason := config.refusal(problem_of(case), device)):
        raise ValueError(reason)
    return [
        heading(_title(case), f"on {device.name}"),
        caption(
            f"There are no runs of {device.name} here, so time, power and energy are not predicted. "
            f"The registers are those of the kernel on {model.gpu}. To get a model of your own GPU, "
            "run gemmviz sweep on it, and pass the runs to gv.explore."
        ),
        _inside_an_sm(device, home, case, model.predict(**case)),
    ]


def _title(case: Case) -> str:
    title = f"{case['config']} at {shape_name([case['m'], case['n'], case['k']])}"
    return title if case["batch"] == 1 else f"{title}, batch of {case['batch']:,}"


def _inside_an_sm(device: Device | None, source: Source, case: Case, p: xr.Dataset) -> Content:
    if device is None:
        return heading("Occupancy is not known"), caption(
            "Describe the GPU with gv.Device when you read the runs."
        )
    config, origin = own_config(case["config"]), f"derived for {device.name}"
    threads = config.threads if config else source.of_config(case["config"]).threads.iloc[0]
    registers, shared = float(p.registers), float(p.shared_bytes)
    facts = []
    with suppress(ValueError):  # a rated figure is not known
        roof = roofline(device, case["m"], case["n"], case["k"], case["dtype"], case["beta"])
        facts.append(
            f"At {digits(roof.intensity)} FLOP a byte, "
            f"the {roof.bound} roof allows {quantity(case['batch'] * roof.time, 's')}. "
        )
    if not threads > 0 or math.isnan(registers + shared):
        hidden = "The runs do not give this kernel's threads, registers and shared memory. "
        return heading("Occupancy is not known", origin), caption(hidden, facts)

    o, sm = resident(device, int(threads), int(registers), int(shared)), device.architecture
    if config:
        q = quantisation(device, config, case["m"], case["n"], o.blocks_per_sm)
        facts.insert(0, f"{count(q.blocks, 'block')} in {count(q.waves, 'wave')}. ")
    estimated = " (estimated)" if p.registers_estimated else ""
    taken = rect(0, 0, 477, 17, FAINT, rx=3), rect(0, 0, 477 * o.shared_fraction, 17, DERIVED, rx=3)
    slots = [
        caption(
            tag("b", f"Occupancy {o.fraction:.0%}"),
            f": {count(o.blocks_per_sm, 'block')}, {count(o.warps_per_sm, 'warp')}",
        ),
        warp_slots(device, o),
        caption(
            tag("b", f"Shared memory {o.shared_fraction:.0%}"),
            f": {o.shared_per_sm / 1024:.0f} of {sm.shared_per_sm // 1024} KiB",
        ),
        svg(480, 22, taken, label=f"{o.shared_fraction:.0%} of the shared memory is taken"),
    ]
    limits = [
        limit_bars(o),
        caption(
            f"A block has {count(int(threads), 'thread')} of {registers:.0f} registers{estimated} and "
            f"{shared:,.0f} shared bytes. ",
            facts,
        ),
    ]
    return heading("Inside one SM", origin), columns(slots, limits)
