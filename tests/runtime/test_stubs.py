"""The hand-written stubs against the native modules. stubtest would first analyse PyTorch."""

import ast
import importlib
import inspect
import re

import pytest

from support import ROOT


def declared(body):
    """Maps each public name of a stub's module or class to its node; of overloads, the last."""
    found = {}
    for node in body:
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.AnnAssign(target=ast.Name(id=name))
                | ast.Assign(targets=[ast.Name(id=name)])
            ):
                found[name] = node
    return found


def public(names):
    return {name for name in names if not name.startswith("_")}


def check_function(node, function):
    parameters = [one.arg for one in (*node.args.posonlyargs, *node.args.args)]
    if hasattr(function, "__nb_signature__"):
        ((signature, *_),) = function.__nb_signature__
        # It gives the arguments no names, so they can only be passed by position.
        assert len(parameters) == len(re.findall(r"\bself\b|\barg\d*:", signature)), signature
        assert [one.arg for one in node.args.args] in ([], ["self"]), signature
    elif getattr(function, "__text_signature__", None) and "$" not in function.__text_signature__:
        real = inspect.signature(function).parameters
        defaults = [one.default for one in real.values() if one.default is not one.empty]
        assert parameters == list(real), node.name
        assert [ast.literal_eval(one) for one in node.args.defaults] == defaults, node.name


def check(body, real):
    nodes = declared(body)
    assert public(nodes) == public(getattr(real, "__members__", None) or vars(real)), real
    for name, node in nodes.items():
        if isinstance(node, ast.ClassDef):
            check(node.body, getattr(real, name))
        elif isinstance(node, ast.FunctionDef):
            check_function(node, getattr(real, name))


@pytest.mark.parametrize("name", ["_recorder", "_guard"])
def test_a_stub_declares_what_its_module_has(name):
    stub = ast.parse((ROOT / f"python/stepwatch/{name}.pyi").read_text())
    check(stub.body, importlib.import_module(f"stepwatch.{name}"))
