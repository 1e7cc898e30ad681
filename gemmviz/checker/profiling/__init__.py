"""Counts what a launch of any size asks of a GPU, by tracing a few of its blocks on the CPU."""

from gemmviz.checker.profiling.trace import LaunchTrace, trace_launch

__all__ = ["LaunchTrace", "trace_launch"]
