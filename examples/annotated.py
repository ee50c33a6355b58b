"""A pretend training loop with annotations, in which rank 2 loads its data slowly.

for rank in 0 1 2 3; do RANK=$rank python examples/annotated.py runs/python & done; wait
stepwatch summary runs/python
stepwatch memory runs/python
"""

import os
import sys
import time

import stepwatch as sw

RANK = int(os.environ.get("RANK", "0"))
SLOW_RANK = 2


@sw.range("data")
def load_batch() -> None:
    """Stand in for a data loader."""
    time.sleep(0.030 if RANK == SLOW_RANK else 0.005)


def main() -> None:
    """Record ten steps into the folder on the command line, or into that of `stepwatch run`."""
    if len(sys.argv) > 1:
        sw.start(sys.argv[1])
    for step in range(10):
        sw.step()
        load_batch()
        with sw.range("forward", domain="model"):
            sw.region_register(0x1000 * (step + 1), 1 << 20, name="kv-cache", device=0)
            time.sleep(0.010)
        with sw.range("all_reduce"):
            time.sleep(0.001 if RANK == SLOW_RANK else 0.026)
    sw.step_end()
    sw.mark("checkpoint")


if __name__ == "__main__":
    main()
