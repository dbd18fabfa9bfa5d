"""What `verbose` shows: a bar on a terminal, and a line as each stage ends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from saestack.solvers.problem import State


@contextmanager
def progress_bar(name: str, max_iter: int, verbose: bool) -> Iterator[Callable[[State], None]]:
    """Yields the function to call after each iteration."""
    if not verbose:
        yield lambda state: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    columns = ("{task.description:<12}", BarColumn(), "{task.fields[note]}", TimeElapsedColumn())
    hidden = not (console.is_terminal or console.is_jupyter)
    with Progress(*columns, console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task(name, total=max_iter, note="")

        def show(state: State) -> None:
            left = None if state.last_round is None else state.last_round + 1 - len(state.values)
            total = max_iter if left is None else state.iteration + left
            note = f"iteration {state.iteration}, J = {state.value:.5g}"
            bar.update(task, completed=state.iteration, total=total, note=note)

        yield show
