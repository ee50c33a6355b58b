"""A stand-in for the launch hooks of the Triton whose version is in the variable TRITON."""

import os
from types import SimpleNamespace

_VERSION = os.environ.get("TRITON", "3.5")


class Chain:
    def __init__(self):
        self.calls = []

    def add(self, hook):
        self.remove(hook)
        self.calls.append(hook)

    def remove(self, hook):
        self.calls = [call for call in self.calls if call is not hook]


_make = Chain if _VERSION == "3.5" else lambda: None
_owner = SimpleNamespace(launch_enter_hook=_make(), launch_exit_hook=_make())
if _VERSION == "3.3":
    compiler = SimpleNamespace(CompiledKernel=_owner)
else:
    knobs = SimpleNamespace(runtime=_owner)


def hooks():
    return [call for one in vars(_owner).values() if one for call in getattr(one, "calls", [one])]


def launch(name):
    metadata = SimpleNamespace(get=lambda: {"name": name, "function": 1, "stream": 0})
    for hook in hooks():
        hook(metadata)
