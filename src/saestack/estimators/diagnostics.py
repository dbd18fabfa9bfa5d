"""Tell the user when a layer has learnt next to nothing."""

from saestack.errors import warn_user
from saestack.training.layer import TrainedLayer


class CollapseWarning(UserWarning):
    """A layer learnt next to nothing, because of a setting that the message names.

    To filter it, import it from ``saestack.estimators.diagnostics``.
    """


def warn_of_collapse(layer: TrainedLayer) -> None:
    """Warn at the user's own line. If no setting is to blame, the data has nothing to learn."""
    if layer.suspects:
        name, causes = layer.stages[0].name.capitalize(), "; ".join(layer.suspects)
        message = f"{name} collapsed: {layer.diagnostics[0]}. Likely cause: {causes}."
        warn_user(CollapseWarning(message))
