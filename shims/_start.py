"""shims-auto.pth imports this as Python starts, if SHIMS_AUTO has any value."""

from ._base.switches import is_on

if is_on("SHIMS_AUTO"):
    from . import auto  # noqa: F401
