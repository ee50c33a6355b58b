"""What the commands raise."""


class Error(Exception):
    """The base of the others. The message names the file and the cause."""


class UsageError(Error, ValueError):
    """An argument is wrong, whatever the input holds."""


class InputError(Error):
    """The input holds nothing usable, or nothing that was asked for."""


class OutputError(Error):
    """A result cannot be written."""


class LostInputWarning(UserWarning):
    """There is a result, but some input was unreadable or cut short."""


for _public in (Error, UsageError, InputError, OutputError, LostInputWarning):
    _public.__module__ = "stepwatch"
