"""Runs a kernel's own code on the CPU: findings, and the accesses that the pictures draw."""

from gemmviz.checker.report import Finding, Report
from gemmviz.checker.run import check
from gemmviz.checker.simulation import simulate

__all__ = ["Finding", "Report", "check", "simulate"]
