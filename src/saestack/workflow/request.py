"""What the user asked `saestack.fit` for, and the estimator that does it."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self, get_args

import saestack
from saestack.data.files.formats import FORMATS
from saestack.errors import ParameterError
from saestack.estimators.base import Estimator
from saestack.network.patches import Shape
from saestack.training.settings import COUNT, PER_LAYER, as_list, check_settings, number, one_of
from saestack.workflow.loading import Source, TableOrPath
from saestack.workflow.tasks import Task

_ESTIMATOR_FOR = {
    "classify": "AutoencoderClassifier",
    "regress": "AutoencoderRegressor",
    "outliers": "AutoencoderOutlierDetector",
}
_DICTIONARY = {"k", "selection", "nested"}
_RULES = {
    "task": one_of(*get_args(Task)),
    "window": COUNT,
    "window_step": COUNT,
    "holdout": number(lambda value: 0 <= value < 1, "a share from 0 to below 1"),
    "split": one_of("random", "last"),
}


@dataclass(frozen=True)
class Request(Source):
    """The options of `saestack.fit`, which explains each. `settings` are the estimator's."""

    task: Task | None = None
    unlabeled: TableOrPath | None = None
    window: int = 1
    window_step: int = 1
    holdout: float | None = None
    split: str | None = None
    group: str | None = None
    roles: dict[str, str] = field(default_factory=dict)
    checkpoint: str | PathLike[str] | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: TableOrPath, **options: Any) -> Self:
        """Sort the options out, and refuse whatever can be refused without reading the data."""
        self = cls.take(data, options)
        self.settings.update(options)
        check_settings({name: v for name, v in vars(self).items() if v is not None}, _RULES)
        path, is_dictionary = self.path, options.keys() & _DICTIONARY
        is_array = path and (path.is_dir() or path.suffix.lower() in FORMATS["arrays"])
        if is_dictionary and is_array and "image_shape" not in self.reading:
            self.reading.setdefault("layout", "cube")  # its axes are batch, sequence and width
        if (left := [*filter(Path.exists, self.checkpoints)]) and self.checkpoints[0] not in left:
            raise ValueError(f"{left[0]} is left from an earlier run. Delete it too.")
        if self.window > 1 and self.group is None and self.split == "random":
            message = "Windows overlap, so rows held out at random would be trained on too."
            raise ParameterError(f"{message} Hold out the last rows, or whole groups.", "split")
        return self

    @property
    def checkpoints(self) -> list[Path]:
        """Those of each fold's training and of the final one, if any."""
        ends = ("", ".2", ".3", ".4", ".5", ".final") if self.checkpoint else ()
        return [Path(f"{self.checkpoint}{end}") for end in ends]

    def estimator(self, task: Task, shape: dict[str, Shape]) -> Estimator:
        """An unfitted estimator for the task, given the data's `image_shape` or `signal_shape`."""
        settings = {"random_state": 0} | self.settings
        name = _ESTIMATOR_FOR.get(task) or _autoencoder_for(settings | shape)
        model: Estimator = getattr(saestack, name)()
        known = model.get_params()
        # Whoever gives the layers asks for that one network.
        is_free = "patch_size" in known or not {"layers", "hidden_layer_sizes"} & {*settings}
        if is_free and "image_shape" in known and "signal_shape" not in settings:
            settings = shape | settings
        if "layers" in settings and "n_components" in known:
            settings["n_components"] = settings.pop("layers")
        elif (sizes := settings.pop("layers", "auto")) != "auto":
            settings["hidden_layer_sizes"] = tuple(as_list(sizes))
        # The detector finds the order of time itself, and needs runs from all over a log.
        if self.split and "validation_split" in known and task != "outliers":
            settings.setdefault("validation_split", self.split)
        for unknown in settings.keys() - known.keys():
            raise ParameterError(f"{unknown} doesn't apply to this task's {name}.", unknown)
        check_settings(known | settings, model._rules)
        return model.set_params(**settings)  # type: ignore[no-any-return]


def _autoencoder_for(settings: dict[str, Any]) -> str:
    if settings.keys() & _DICTIONARY:
        return "TopKAutoencoder"
    if settings.keys() & {"patch_size", "signal_shape"}:
        return "PatchAutoencoder"
    has_lists = any(isinstance(settings.get(name), tuple | list) for name in ("layers", *PER_LAYER))
    is_stack = has_lists or settings.get("fine_tune") or "hidden_layer_sizes" in settings
    return "StackedAutoencoder" if is_stack else "SparseAutoencoder"
