"""Errors that carry, as data, the name of the parameter that mends them."""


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
