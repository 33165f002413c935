"""Turns the shims on as Python starts, in a process whose code never imports shims, such as a spawned worker.

Python runs the one line of shims-auto.pth, in site-packages, at every start. That line imports this module if
``SHIMS_AUTO`` is set to anything but 0. Other ways to write off, such as "false", are recognised here.
"""

from ._base.switches import is_on

if is_on("SHIMS_AUTO"):
    from . import auto  # noqa: F401
