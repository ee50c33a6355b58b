"""What imitates another tool depends on our modules, and they do not depend on it."""

import ast
import importlib

import pytest

from recording import python
from support import ROOT

PACKAGE = ROOT / "python/stepwatch"
MINDIO = {
    "get_event_time",
    "get_l2_hbm_error_time",
    "get_update_start_end_time",
    "tft_can_do_uce_repair",
    "tft_set_update_end_time",
    "tft_set_update_start_time",
}
DOCUMENTED = {
    "mstx": {
        "annotate",
        "mark",
        "mstx_range",
        "range_end",
        "range_pop",
        "range_push",
        "range_start",
    },
    "npu_utils": {
        "acl_finalize",
        "acl_init",
        "msprof_report_additional_info",
        "msprof_report_api",
        "msprof_report_compact_info",
        "msprof_sys_cycle_time",
    },
    "repair": MINDIO,
}


def uses_compat(path):
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names.update((getattr(node, "module", None) or "").split("."))
            names.update(part for alias in node.names for part in alias.name.split("."))
        elif isinstance(node, ast.Attribute) and node.attr in MINDIO:
            return True
    return bool(names & {"compat", "mstx", "npu_utils", *MINDIO})


def test_only_the_entry_points_and_the_routing_of_torch_npu_import_it():
    ours = [path for path in PACKAGE.rglob("*.py") if path.parent.name != "compat"]
    assert {str(path.relative_to(PACKAGE)) for path in ours if uses_compat(path)} == {
        "__init__.py",
        "mstx.py",
        "npu_utils.py",
        "repair.py",
        "torch/_integrations.py",
    }


def test_it_is_loaded_only_on_first_use():
    python("""
        from stepwatch.repair import NeedsCheckpoint, Recovery, now
        import stepwatch.torch, stepwatch.transport
        assert "stepwatch.compat" not in sys.modules
        assert sw.mstx.range_pop() == -1 and "stepwatch.compat" in sys.modules
    """)


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_documented_names_stay(name):
    module = importlib.import_module(f"stepwatch.{name}")
    assert DOCUMENTED[name] <= set(module.__all__) & set(dir(module))
    assert all(callable(getattr(module, one)) for one in DOCUMENTED[name])
