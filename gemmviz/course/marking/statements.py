"""What a statement that failed, or a cell that is not Python, would have defined."""

import ast
import re
from collections.abc import Mapping

import numpy as np

ANY_NAME = "*"  # what `from module import *` sets


def names_set(node: ast.AST) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.alias):
        return {(node.asname or node.name).partition(".")[0]}
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    return set().union(*map(names_set, ast.iter_child_nodes(node)))


def containers_used(node: ast.AST, names: Mapping[str, object]) -> set[str]:
    """It may have meant to change these."""
    used = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    return {name for name in used if isinstance(names.get(name), dict | list | set | np.ndarray)}


def names_in(text: str) -> set[str]:
    return {
        defined or set_ for defined, set_ in re.findall(r"^\s*def\s+(\w+)|^(\w+)\s*=", text, re.MULTILINE)
    }


def kernels_in(text: str) -> set[str]:
    return set(re.findall(r"^\s*@[\w.]*cuda\.jit\b(?!.*device *= *True).*\s+def\s+(\w+)", text, re.MULTILINE))
