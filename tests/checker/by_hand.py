"""Counts of a table of accesses, made plainly, for the package's own to be compared with."""

import pandas as pd


def distinct(request, key):
    """For each request, how many different keys it has."""
    return pd.Series(key).groupby(request).nunique().to_numpy()


def bank_turns(request, address):
    """For each request, the most words that one bank must serve."""
    words = pd.Series(address // 4)
    return words.groupby([request, words % 32]).nunique().groupby(level=0).max().to_numpy()


def requests(accesses):
    """The same number for the accesses that the lanes of a warp make together."""
    return (accesses.at * (accesses.block.max() + 1) + accesses.block) * 32 + accesses.thread // 32
