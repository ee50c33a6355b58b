from typing import Any, Literal, final

@final
class Filters:
    def __init__(
        self,
        run: str,
        ranks: str,
        steps: str,
        domains: list[str],
        names: list[str],
        as_range: list[str],
        jobs: int,
        /,
    ) -> None: ...

@final
class Result:
    def is_regression(self) -> bool: ...
    def table_names(self) -> list[str]: ...
    def columns(
        self, table: int, /
    ) -> list[tuple[str, Literal["integer", "real", "text", "ids", "boolean"], list[Any]]]: ...
    def render(self, format: str, top: int, /) -> str: ...
    def save(self, path: bytes, format: str, top: int, /) -> None: ...

# Each returns the result, and whether input was lost.
def summary(paths: list[bytes], filters: Filters, /) -> tuple[Result, bool]: ...
def compare(
    base: bytes, new: bytes, fail_above: str | None, base_run: str, filters: Filters
) -> tuple[Result, bool]: ...
