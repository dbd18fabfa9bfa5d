"""Errors and warnings that carry, as data, the name of the parameter that mends them."""

import inspect
import warnings
from collections.abc import Sequence


def warn_user(warning: Warning) -> None:
    """Warn, at the line of the user's own code that led here."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("saestack.", "sklearn.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


class ParameterError(ValueError):
    """A parameter is wrong, or must be given because the data leaves a doubt.

    Attributes
    ----------
    parameter : str
        Its name in Python, such as "decimal". The command line names the option for it.
    """

    def __init__(self, message: str, parameter: str) -> None:
        super().__init__(message, parameter)
        self.parameter = parameter

    def __str__(self) -> str:
        return str(self.args[0])


class DataWarning(UserWarning):
    """The data may not be what its user takes it for. Each kind of doubt has its own subclass.

    Attributes
    ----------
    parameter : str or None
        The parameter that settles the doubt, if one does.
    columns : tuple of str
        The columns in doubt.
    """

    def __init__(
        self, message: str, parameter: str | None = None, columns: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.parameter, self.columns = parameter, tuple(columns)

    def give(self) -> None:
        """Warn, at the line of the user's own code that led here."""
        warn_user(self)


class RangeWarning(DataWarning):
    """Values are far larger or smaller than in training, as they would be in other units."""


class EmptyColumnWarning(DataWarning):
    """A column that had values in training has none."""


class UnseenLabelWarning(DataWarning):
    """A column of categories, or of classes, has labels that the model never saw."""


class LeftOutWarning(DataWarning):
    """Columns of the training table are no features, since they name its rows or are empty."""


class ShortPastWarning(DataWarning):
    """Rows lack the earlier rows that their windows need."""


class TargetWarning(DataWarning):
    """A target looks like a slip, or like a mark for "no value"."""


class LeakWarning(DataWarning):
    """The held-out score may be better than new rows would give."""


class FaultyRowsWarning(DataWarning):
    """A detector left out training rows that lie far from all the rest."""
