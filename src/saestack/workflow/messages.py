"""What was read and chosen. It goes to the "saestack" logger, which the command line prints."""

import logging

logger = logging.getLogger("saestack")
note = logger.info


def say(label: str, text: str) -> None:
    """Give one line of a result."""
    logger.info("%-9s %s", label, text.replace("\n", "\n" + 10 * " "), extra={"is_result": True})


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
