"""Takes the type annotations out of a helper. They serve this package's checks, not a notebook's reader."""

import ast
from collections.abc import Iterator

LINE_LENGTH = 110
Span = tuple[int, int, int, int]  # Line and byte of the start, then of the end.


def without_annotations(source: str) -> str:
    """The fields of a class keep theirs, which a dataclass needs."""
    tree, lines = ast.parse(source), source.encode().split(b"\n")
    for (first, start, last, end), text in sorted(_edits(tree, source), reverse=True):
        lines[first - 1 : last] = (lines[first - 1][:start] + text.encode() + lines[last - 1][end:]).split(
            b"\n"
        )
    return b"\n".join(lines).decode()


def _edits(tree: ast.Module, source: str) -> Iterator[tuple[Span, str]]:
    fields = {line for node in ast.walk(tree) if isinstance(node, ast.ClassDef) for line in node.body}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            assert node.returns, f"{node.name} must name what it returns"
            yield (node.lineno, node.col_offset, *_end(node.returns)), _signature(node, source)
        elif isinstance(node, ast.AnnAssign) and node not in fields:
            yield (*_end(node.target), *_end(node.annotation)), ""
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "cast":
            value = node.args[1]
            yield (node.lineno, node.col_offset, value.lineno, value.col_offset), ""
            yield (*_end(value), *_end(node)), ""


def _end(node: ast.expr) -> tuple[int, int]:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def _signature(function: ast.FunctionDef, source: str) -> str:
    given, lines = function.args, source.split("\n")

    def parameter(argument: ast.arg, default: ast.expr | None) -> str:
        if default is None:
            return argument.arg
        written = lines[default.lineno - 1].encode()[default.col_offset : default.end_col_offset]
        return f"{argument.arg}={written.decode()}"

    defaults = [None] * (len(given.args) - len(given.defaults)) + [*given.defaults]
    parts = list(map(parameter, given.args, defaults))
    if given.vararg or given.kwonlyargs:
        parts.append(f"*{given.vararg.arg}" if given.vararg else "*")
    parts += map(parameter, given.kwonlyargs, given.kw_defaults)
    if given.kwarg:
        parts.append(f"**{given.kwarg.arg}")
    signature, indent = f"def {function.name}({', '.join(parts)})", " " * function.col_offset
    if len(indent + signature) < LINE_LENGTH:
        return signature
    return "\n".join([f"def {function.name}(", *(f"{indent}    {part}," for part in parts), f"{indent})"])
