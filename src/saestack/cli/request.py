"""What the user asked ``fit`` for, and the estimator that does it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import saestack
from saestack.cli.messages import shows_progress
from saestack.cli.options import literal, spell
from saestack.data.files.stores import files_of
from saestack.storage.atomic import check_writable
from saestack.training.settings import PER_LAYER, as_list, check_settings

_DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".parquet", ".npy", ".npz", ".mat")
_ESTIMATOR_FOR = {
    "features": "StackedAutoencoder",
    "classify": "AutoencoderClassifier",
    "regress": "AutoencoderRegressor",
    "outliers": "AutoencoderOutlierDetector",
}


@dataclass
class Request:
    """The options of ``fit``. Each dict holds only those of its group that were given."""

    data: Path
    output: Path
    task: str | None
    unlabeled: Path | None
    window: int
    window_step: int
    holdout: float
    split: str | None
    group: str | None
    report: Path | None
    checkpoint: Path | None
    scheduler: str | None
    targets: dict[str, Any]
    settings: dict[str, Any]
    reading: dict[str, Any]

    def __post_init__(self) -> None:
        """Refuse now whatever can be refused without reading the data."""
        inputs = files_of(self.data, self.unlabeled, self.targets.get("labels"))
        outputs = [*filter(None, [self.output, self.report, *self.checkpoints])]
        for path in outputs:
            check_writable(path, inputs=inputs)
        if len({path.resolve() for path in outputs}) < len(outputs):
            raise ValueError("The model, the report and the checkpoint need different names.")
        first, second = self.checkpoints
        if first and second and second.exists() and not first.exists():
            raise ValueError(f"{second} is left from an earlier run. Delete it too.")
        if self.output.suffix.lower() in _DATA_SUFFIXES:
            raise ValueError(
                f"-o names the model, not a table. Use {self.output.stem}.safetensors."
            )
        if "normal_label" in self.targets:
            self.task = self.task or "outliers"
        if self.window > 1 and self.group is None and self.split == "random":
            raise ValueError(
                "Windows overlap, so rows held out at random would be trained on too. "
                "Use --split last, or --group."
            )
        settings = dict(self.settings)
        for assignment in settings.pop("set", ()):
            name, is_split, value = assignment.partition("=")
            if not is_split:
                raise ValueError(f"--set takes NAME=VALUE; got {assignment!r}.")
            settings[name.replace("-", "_")] = value
        self.settings = {k: literal(v) if isinstance(v, str) else v for k, v in settings.items()}

    @property
    def checkpoints(self) -> tuple[Path | None, Path | None]:
        """Those of the first training and of the second."""
        return self.checkpoint, self.checkpoint and Path(f"{self.checkpoint}.final")

    @property
    def access(self) -> dict[str, Any]:
        """What `read_whole` needs, to choose between loading and streaming."""
        return {"has_windows": self.window > 1, "on_cluster": self.scheduler is not None}

    def estimator(self, task: str) -> Any:
        """Return an unfitted estimator for the task, with the user's settings."""
        settings = {"random_state": 0, "verbose": shows_progress()} | self.settings
        name = _ESTIMATOR_FOR[task]
        if task == "features" and "k" in settings:
            name = "TopKAutoencoder"
        elif task == "features" and not _needs_stack(settings):
            name = "SparseAutoencoder"
        model = getattr(saestack, name)()
        known = model.get_params()
        if "layers" in settings:
            sizes = settings.pop("layers")
            if "n_components" in known:
                settings["n_components"] = sizes
            else:
                settings["hidden_layer_sizes"] = sizes if sizes == "auto" else (*as_list(sizes),)
        # The detector finds the order of time itself, and needs runs from all over a log.
        if "validation_split" in known and task != "outliers":
            settings.setdefault("validation_split", self.split)
        if unknown := [setting for setting in settings if setting not in known]:
            raise ValueError(f"{spell(unknown[0])} doesn't apply to this task's {name}.")
        check_settings(known | settings, model._rules)
        return model.set_params(**settings)


def _needs_stack(settings: dict[str, Any]) -> bool:
    per_layer = (settings.get(name) for name in ("layers", *PER_LAYER))
    only_in_stacks = settings.get("fine_tune") or "hidden_layer_sizes" in settings
    return bool(only_in_stacks) or any(isinstance(value, tuple | list) for value in per_layer)
