"""The errors that users see."""

from importlib.util import find_spec

Choice = tuple[str, dict[str, object]]


class InputError(ValueError):
    """Input that cannot give a trustworthy result. The message names the input, the cause and the remedy."""


class UnknownKeywordError(InputError, TypeError):
    """A keyword that a function does not take. It is also the `TypeError` that Python would raise."""


class MismatchError(InputError):
    """An anatomy that does not lie where the scan shows the heart."""


class MissingPackageError(InputError):
    """The input needs an optional package that is not installed. A panel answers by offering to install them all."""

    @classmethod
    def reading(cls, name: object, package: str) -> "MissingPackageError":
        """Make the error for a file, and the name under which pip knows the package."""
        return cls(f"Reading {name} needs the Python package {package}. Install it with 'pip install {package}'.")


class RepairableError(InputError):
    """An `InputError` that one change of settings resolves, so that a panel can offer it as a button.

    Each of `choices` pairs a label for the user with the settings to change, such as
    `("Flip x", {"gradients": "-x,y,z"})`.
    """

    def __init__(self, message: str, choices: list[Choice]) -> None:
        super().__init__(message)
        self.choices = choices


def check_matplotlib() -> None:
    """Refuse to start work that ends in a figure, if none can be drawn."""
    if find_spec("matplotlib") is None:
        raise InputError(
            "The report needs matplotlib. Install it with `pip install matplotlib`, or use `report=False`."
        )
