"""Find the slow rank in a distributed training run.

The work is done by the native `stepwatch` executable, which is installed with this package.
`python -m stepwatch` runs it where the environment's `bin` folder is not on the path.
"""

from importlib.metadata import version

__version__: str = version("stepwatch")
