"""The calls that Ascend kernel launchers make of the vendor's module of this name."""

from stepwatch.compat.npu_utils import (
    acl_finalize,
    acl_init,
    msprof_report_additional_info,
    msprof_report_api,
    msprof_report_compact_info,
    msprof_sys_cycle_time,
)

__all__ = [
    "acl_finalize",
    "acl_init",
    "msprof_report_additional_info",
    "msprof_report_api",
    "msprof_report_compact_info",
    "msprof_sys_cycle_time",
]
