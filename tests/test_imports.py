"""Imports point one way, only a task knows its own name, and the app stays free of torch."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from notebook_builder.tasks import TASKS
from tests.support.samples import ROOT

PACKAGE = "notebook_builder"
# A part may import itself, and the parts of the lines below its own.
LAYERS = [
    ["__main__"],
    ["cli", "components"],
    ["local"],
    ["__init__", "page_loader"],
    ["api"],
    ["render", "suggest"],
    ["tasks"],
    ["plan"],
    ["data"],
    ["catalog"],
    ["problems"],
    ["recipe", "layout"],
    ["lora_kit"],
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}
MAY_NAME_A_TASK = ("tasks", "recipe", "suggest")

FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for folder in (PACKAGE, "components", "lora_kit")
    for path in sorted((ROOT / folder).rglob("*.py"))
}


def part_of(module):
    top, inner, *_ = [*module.split("."), "__init__"]
    return inner if top == PACKAGE else top


@cache
def tree_of(module):
    return ast.parse(FILES[module].read_text(encoding="utf-8"))


@cache
def imports_of(module):
    """Wherever in the file they stand. Each is a module, and the name taken from it, if any."""
    package, found = ".".join(FILES[module].relative_to(ROOT).parts[:-1]), []
    for node in ast.walk(tree_of(module)):
        if isinstance(node, ast.Import):
            found += [(alias.name, None) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                inner = f"{source}.{alias.name}"
                found.append((inner, None) if inner in FILES else (source, alias.name))
    return found


def own_imports():
    for module in FILES:
        for other, name in imports_of(module):
            if other.partition(".")[0] in (PACKAGE, "components", "lora_kit"):
                yield module, other, name


def test_a_part_imports_only_those_below_it():
    upward = {
        (module, other)
        for module, other, _ in own_imports()
        if part_of(other) != part_of(module) and DEPTH[part_of(other)] <= DEPTH[part_of(module)]
    }
    assert upward == set()


def test_no_modules_import_each_other_in_a_circle():
    graph = defaultdict(set)
    for module, other, _ in own_imports():
        graph[module].add(other)
    # This one is imported by name, at run time.
    graph[f"{PACKAGE}.page_loader"].add("components.page")
    order = list(TopologicalSorter(graph).static_order())  # Raises CycleError, which names the circle.
    assert order.index(f"{PACKAGE}.layout") < order.index("components.page") < order.index(f"{PACKAGE}.cli")


def test_only_the_page_imports_gradio():
    importers = {
        part_of(module) for module in FILES for other, _ in imports_of(module) if other.startswith("gradio")
    }
    assert importers == {"components"}


def asks_which_task(node):
    """By a task's name in a comparison or a table, by a group of methods, by a kind of model, or by hasattr."""
    names = {task.name for task in TASKS}

    def named(*values):
        leaves = (leaf for value in values for leaf in getattr(value, "elts", [value]))
        return {leaf.value for leaf in leaves if isinstance(leaf, ast.Constant)} & names

    match node:
        case ast.Compare():
            return bool(named(node.left, *node.comparators))
        case ast.MatchValue() | ast.Subscript():
            return bool(named(getattr(node, "slice", node.value)))
        case ast.Dict():
            return bool(named(*node.keys))
        case ast.Tuple() | ast.List() | ast.Set():
            return bool(named(node))
        case ast.Call(func=ast.Name(id="find_task")):
            return bool(named(*node.args))
        case ast.Name():
            return node.id in ("REINFORCEMENT", "WITH_REFERENCE", "hasattr")
        case ast.Attribute():
            return node.attr == "seq2seq"
    return False


def test_only_a_task_asks_which_task_it_is():
    asking = [
        f"{module}:{node.lineno}: {ast.unparse(node)[:80]}"
        for module in FILES
        if part_of(module) not in MAY_NAME_A_TASK and module != f"{PACKAGE}.catalog.model_facts"
        for node in ast.walk(tree_of(module))
        if asks_which_task(node)
    ]
    assert asking == []


def test_the_plan_does_not_ask_for_the_task_in_disguise():
    """By the rows' shape, or by what only some tasks have."""
    disguises = re.compile(
        r"\b(train|source|evaluation)\.shape (==|!=|in|not in)|\.(shapes|is_text|media|head|answers)\b"
    )
    asking = [
        f"{module}: {line.strip()}"
        for module in FILES
        if part_of(module) == "plan"
        for line in FILES[module].read_text(encoding="utf-8").splitlines()
        if disguises.search(line) and not line.startswith("from ")
    ]
    assert asking == []


def test_each_problem_of_the_plan_has_a_code():
    """They are made by the functions of problems.py, whose first argument is the code."""
    makers = [
        module
        for module in FILES
        if part_of(module) in ("catalog", "plan", "tasks")
        for node in ast.walk(tree_of(module))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Problem"
    ]
    assert makers == []


def loaded_by(code):
    script = f"{code}\nimport sys\nprint('\\0', *{{name.partition('.')[0] for name in sys.modules}})"
    output = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    return set(output.stdout.rpartition("\0")[2].split())


def test_building_needs_neither_torch_nor_gradio(offline, tmp_path):
    arguments = ["build", "examples/tickets.yaml", "-o", str(tmp_path / "a.ipynb")]
    loaded = loaded_by(f"from notebook_builder.cli import main\nassert main({arguments!r}) == 0")
    assert not loaded & {"torch", "transformers", "gradio", "datasets"}


def test_the_page_does_not_import_torch(offline):
    loaded = loaded_by("import app\napp.import_page()")
    assert "gradio" in loaded
    assert not loaded & {"torch", "transformers"}
