"""The cause of a difference in time, from counters alone."""

import pandas as pd

OPERATION = ["m", "n", "k", "dtype", "layout", "beta"]
CAUSES = ("occupancy", "shared memory", "global memory", "instructions")
_WORK = ("instructions", "wavefronts")
_UNITS = {
    "issue": "instructions",
    "tensor": "instructions",
    "l1": None,
    "l2": "global memory",
    "dram": "global memory",
}


def cause_of(slow, fast):
    """Occupancy, if the same work ran with fewer warps. Otherwise any unit that took the extra time."""
    if all(0.9 < slow[count] / fast[count] < 1.1 for count in _WORK):
        return "occupancy" if slow["achieved_occupancy"] < 0.75 * fast["achieved_occupancy"] else None
    unit = max(_UNITS, key=lambda unit: slow[f"{unit}_busy"])
    grown = slow[f"{unit}_busy"] * slow["counted_time"] - fast[f"{unit}_busy"] * fast["counted_time"]
    if slow[f"{unit}_busy"] < 0.6 or grown < 0.5 * (slow["counted_time"] - fast["counted_time"]):
        return None
    shared, other = (slow[count] - fast[count] for count in ("shared_wavefronts", "global_wavefronts"))
    return _UNITS[unit] or ("shared memory" if shared > other else "global memory")


def counted_pairs(runs):
    """Every two counted configs of known code on one operation whose times differ by over 20%."""
    rows = runs.to_dataframe().reset_index(drop=True).query("instructions > 0 and kernel != 'cublas'")
    rows = rows.assign(wavefronts=rows.shared_wavefronts + rows.global_wavefronts, row=rows.index)
    pairs = []
    for operation, alike in rows.drop_duplicates([*OPERATION, "config"]).groupby(OPERATION):
        records = alike.to_dict("records")
        pairs += [
            (
                *operation,
                slow["config"],
                fast["config"],
                slow["row"],
                slow["time"] / fast["time"],
                cause_of(slow, fast),
            )
            for slow in records
            for fast in records
            if slow["time"] > 1.2 * fast["time"]
        ]
    return pd.DataFrame(pairs, columns=[*OPERATION, "config", "versus", "row", "ratio", "cause"])
