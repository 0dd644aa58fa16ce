"""The result of compilation, and its failure."""

from typing import NamedTuple


class CannotCompileError(Exception):
    """Reports the function that cannot be compiled, the line and the cause."""

    def __init__(self, message: str, origin: str = "") -> None:
        super().__init__(message)
        self.origin = origin or message
        """The class or function that caused the error. Warnings are deduplicated by it."""


class MachineCode(NamedTuple):
    objects: list[bytes]
    externals: list[str]
    portable: bool = True  # False if it embeds an address that is valid in this process only.
