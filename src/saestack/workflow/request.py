"""What the user asked `saestack.fit` for, and the estimator that does it."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import saestack
from saestack.data.files.formats import FORMATS
from saestack.errors import ParameterError
from saestack.estimators.base import Estimator
from saestack.network.patches import Shape
from saestack.training.settings import COUNT, PER_LAYER, as_list, check_settings, number, one_of
from saestack.workflow.loading import Source, TableOrPath, take_fields
from saestack.workflow.tasks import Task

_ESTIMATOR_FOR = {
    "features": "StackedAutoencoder",
    "classify": "AutoencoderClassifier",
    "regress": "AutoencoderRegressor",
    "outliers": "AutoencoderOutlierDetector",
}
_DICTIONARY = {"k", "selection", "nested"}
_RULES = {
    "task": one_of(*get_args(Task), None),
    "window": COUNT,
    "window_step": COUNT,
    "holdout": number(lambda value: 0 <= value < 1, "a share from 0 to below 1"),
    "split": one_of("random", "last", None),
}


@dataclass(frozen=True)
class Request:
    """The options of `saestack.fit`, which explains each. `settings` are the estimator's."""

    source: Source
    task: Task | None = None
    unlabeled: TableOrPath | None = None
    window: int = 1
    window_step: int = 1
    holdout: float = 0.2
    split: str | None = None
    group: str | None = None
    roles: dict[str, str] = field(default_factory=dict)
    checkpoint: str | PathLike[str] | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: TableOrPath, **options: Any) -> "Request":
        """Give each option to the reader, to the request itself, or else to the estimator."""
        # To a dictionary, the axes of an array are batch, sequence and width.
        path = Path(data) if isinstance(data, str | PathLike) else None
        is_array = path and (path.is_dir() or path.suffix.lower() in FORMATS["arrays"])
        if options.keys() & _DICTIONARY and is_array and not options.get("image_shape"):
            options.setdefault("layout", "cube")
        return cls(Source.take(data, options), **take_fields(cls, options), settings=options)

    def __post_init__(self) -> None:
        """Refuse now whatever can be refused without reading the data."""
        check_settings(vars(self), _RULES)
        first, second = self.checkpoints
        if first and second and second.exists() and not first.exists():
            raise ValueError(f"{second} is left from an earlier run. Delete it too.")
        if self.window > 1 and self.group is None and self.split == "random":
            raise ParameterError(
                "Windows overlap, so rows held out at random would be trained on too. "
                "Hold out the last rows, or whole groups.",
                "split",
            )

    @property
    def checkpoints(self) -> tuple[Path, Path] | tuple[None, None]:
        """Those of the first training and of the second."""
        if self.checkpoint is None:
            return None, None
        return Path(self.checkpoint), Path(f"{self.checkpoint}.final")

    def estimator(self, task: Task, shape: dict[str, Shape]) -> Estimator:
        """Return an unfitted estimator for the task, with the user's settings.

        `shape` holds the data's ``image_shape`` or ``signal_shape``, if it has one.
        """
        settings, name = {"random_state": 0} | self.settings, _ESTIMATOR_FOR[task]
        if task == "features" and settings.keys() & _DICTIONARY:
            name = "TopKAutoencoder"
        elif task == "features" and {"patch_size", "signal_shape"} & {*settings, *shape}:
            name = "PatchAutoencoder"
        elif task == "features" and not _needs_stack(settings):
            name = "SparseAutoencoder"
        model: Estimator = getattr(saestack, name)()
        known = model.get_params()
        # Whoever gives the layers asks for that one network.
        is_free = "patch_size" in known or not {"layers", "hidden_layer_sizes"} & {*settings}
        if is_free and "image_shape" in known and "signal_shape" not in settings:
            settings = shape | settings
        if "layers" in settings:
            sizes = settings.pop("layers")
            if "n_components" in known:
                settings["n_components"] = sizes
            else:
                settings["hidden_layer_sizes"] = sizes if sizes == "auto" else (*as_list(sizes),)
        # The detector finds the order of time itself, and needs runs from all over a log.
        if self.split and "validation_split" in known and task != "outliers":
            settings.setdefault("validation_split", self.split)
        for unknown in settings.keys() - known.keys():
            raise ParameterError(f"{unknown} doesn't apply to this task's {name}.", unknown)
        check_settings(known | settings, model._rules)
        return model.set_params(**settings)  # type: ignore[no-any-return]


def _needs_stack(settings: dict[str, Any]) -> bool:
    per_layer = (settings.get(name) for name in ("layers", *PER_LAYER))
    only_in_stacks = settings.get("fine_tune") or "hidden_layer_sizes" in settings
    return bool(only_in_stacks) or any(isinstance(value, tuple | list) for value in per_layer)
