"""What one SM holds of a case: its warp slots, its shared memory, and what limits its blocks."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gemmviz.analysis.roofline import roofline
from gemmviz.analysis.waves import quantisation
from gemmviz.configs import own_config
from gemmviz.devices import Device
from gemmviz.views.case import Case
from gemmviz.views.dashboard.sources import Source
from gemmviz.views.drawing.colours import DERIVED, FAINT
from gemmviz.views.drawing.markup import Content, rect, svg, tag
from gemmviz.views.drawing.page import caption, heading
from gemmviz.views.widgets.occupancy import limits_table, resident, warp_slots
from gemmviz.views.words import count, digits, quantity


def inside_an_sm(device: Device | None, source: Source, case: Case, p: Mapping[str, Any]) -> Content:
    """`p` is the case's prediction."""
    if device is None:
        return heading("Occupancy is not known"), caption(
            "Describe the GPU with gv.Device when you read the runs."
        )
    config, origin = own_config(case["config"]), f"derived for {device.name}"
    threads = config.threads if config else source.measured_as.of_config(case["config"]).threads.iloc[0]
    registers, shared = float(p["registers"]), float(p["shared_bytes"])
    facts = []
    with suppress(ValueError):  # a rated figure is not known
        kernel = config.kernel if config else ""
        roof = roofline(device, case["m"], case["n"], case["k"], case["dtype"], case["beta"], kernel)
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
    estimated = " (estimated)" if p["registers_estimated"] else ""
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
        limits_table(o, {name: ["the limit"] for name in o.limiters}, 480),
        caption(
            f"A block has {count(int(threads), 'thread')} of {registers:.0f} registers{estimated} and "
            f"{shared:,.0f} shared bytes. ",
            facts,
        ),
    ]
    return heading("Inside one SM", origin), slots, limits
