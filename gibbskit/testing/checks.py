"""A named property, to be run alone under pytest or with the others in one call."""

from collections.abc import Callable, Iterable

import attrs


@attrs.frozen
class Check:
    """One property of one subject. Calling it raises `AssertionError` if the property fails."""

    subject: str
    name: str
    test: Callable[[], None] = attrs.field(repr=False)

    @property
    def __name__(self) -> str:
        """The parameter id in pytest."""
        return f"{self.subject}-{self.name}"

    def __call__(self) -> None:
        try:
            self.test()
        except PropertyError as error:
            raise FailedCheckError(f"{self.subject} fails {self.name}: {error}") from None


class PropertyError(Exception):
    """Raised by a property, with an example of its failure."""


class FailedCheckError(AssertionError):
    pass


def run_checks(checks: Iterable[Check]) -> None:
    """Report every property that fails, since the set of failures locates the bug."""
    failures: list[str] = []
    for check in checks:
        try:
            check()
        except FailedCheckError as error:
            failures.append(str(error))
        except Exception as error:
            error.add_note("\n".join([f"Raised while checking {check.name}.", *failures]))
            raise
    if failures:
        raise AssertionError("\n\n".join(failures))
