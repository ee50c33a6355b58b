"""A stand-in for Triton's launch hooks."""

from types import SimpleNamespace


class Chain:
    def __init__(self):
        self.calls = []

    def add(self, hook):
        self.remove(hook)
        self.calls.append(hook)

    def remove(self, hook):
        self.calls = [call for call in self.calls if call is not hook]


knobs = SimpleNamespace(
    runtime=SimpleNamespace(launch_enter_hook=Chain(), launch_exit_hook=Chain())
)


def launch(name):
    metadata = SimpleNamespace(get=lambda: {"name": name, "function": 1, "stream": 0})
    for hook in knobs.runtime.launch_enter_hook.calls + knobs.runtime.launch_exit_hook.calls:
        hook(metadata)
