"""A pre-trained stack with a softmax."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from saestack.compute.arrays import Floats
from saestack.estimators import labels
from saestack.estimators.autoencoder import refuse_broken_weights
from saestack.estimators.base import Estimator
from saestack.estimators.sparse import SparseAutoencoder
from saestack.estimators.stacked import StackedAutoencoder
from saestack.estimators.supervised import SupervisedMixin
from saestack.network.layers import Dense
from saestack.network.losses import CrossEntropy, log_softmax
from saestack.network.network import Network
from saestack.training.targets import Targets


@dataclass(eq=False, repr=False)
class AutoencoderClassifier(ClassifierMixin, SupervisedMixin, Estimator):  # type: ignore[misc]
    """Pre-train a stack layer by layer, fit a softmax on its codes, then fine-tune all of it.

    The last two stages minimise

        mean cross-entropy  +  λ_head/2 ‖W_head‖²  +  λ_fine/2 Σ‖W_layer‖²

    Unless you give its layers, that stack is one member of a committee, beside a network on
    numbers coded by quantile, boosted trees and a linear model. Held-out rows weigh them.
    NaN in X is an empty cell.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, or "auto", default="auto"
        The units of each layer. Given sizes mean that network alone, with no committee; and so do
        ``stack``, "lbfgs", "supervised" pre-training and ``fine_tune=False``.
    activation, decoder, sparsity_target, sparsity_weight, weight_decay
        Pre-training's settings, as in `StackedAutoencoder`. Here ``sparsity_target`` is 0.1, and
        ``activation`` is "auto": a sigmoid for pixels or under "lbfgs", and else "satlin".
    masking_noise, gaussian_noise, max_iter
        Likewise.
    pretraining : {"unsupervised", "supervised"} or None, default="unsupervised"
        "unsupervised" trains each layer as a sparse autoencoder, on unlabelled rows too.
        "supervised" trains each under a temporary softmax, which leaves no rows to choose a decay
        on. None leaves the layers random.
    stack : fitted StackedAutoencoder or SparseAutoencoder, optional
        Start from its scaling and encoders, in place of pre-training. It is left unchanged.
    head_weight_decay : float or "auto", default="auto"
        λ_head. "auto" chooses it on held-out rows, and calibrates the probabilities on them.
    head_max_iter : int, default=100
        The most iterations for the softmax.
    head_intercept : bool, default=True
        Whether the softmax has a bias. The tutorial's has none.
    fine_tune : bool, default=True
        False stops after the softmax.
    fine_tune_weight_decay : float or "auto", default="auto"
        λ_fine. "auto" chooses it on held-out rows.
    fine_tune_dropout : float or "auto", default="auto"
        The share of inputs dropped during fine-tuning. "auto" is 0.2 for pixels, 0.6 for a sparse
        matrix of over 1,000 columns, and else 0.
    fine_tune_consistency : float or "auto", default="auto"
        The weight of the virtual adversarial term, through which unlabelled rows help. "auto" is
        1 for pixels of which a third or more are unlabelled, unless those are plainly of other
        classes or plainly mislead; and else 0. A given 0 also keeps them from the committee's
        other members.
    fine_tune_max_iter : int or "auto", default="auto"
        With dropout or consistency, this is the length of the run, in rounds of ten batches.
    early_stopping : bool, default=False
        Whether to hold rows out of the head and fine-tuning, and keep the weights that did best
        on them.
    validation_fraction : float, default=0.1
        The share held out for ``early_stopping``.
    validation_split : {"auto", "random", "last"}, default="auto"
        How any rows are held out. Use "last" for a time series. "auto" takes unbroken runs if rows
        resemble their neighbours. With ``groups`` in ``fit``, whole groups are held out.
    image_shape, signal_shape : tuple of int, optional
        As in `PatchAutoencoder`. Ridges on its features then join the committee, in place of the
        members that suit tables.
    class_weight : dict or "balanced", optional
        "balanced" gives every class the same total weight, counting ``sample_weight``.
    unlabeled_label : optional
        The value in ``y`` that marks a row as unlabelled, such as -1 or NaN.
    solver, warm_start, scaling, dtype, checkpoint, random_state, n_jobs, device, verbose
        As in `SparseAutoencoder`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    committee_ : Committee or None
        The members that predict, with their ``names`` and ``weights``.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the squared change in the predictions when it is shuffled. With
        many hundreds of columns, or after ``partial_fit``, they are read off the weights.
    coefs_, intercepts_, activations_ : list
        The stack's encoders, which give the codes, then the head, which gives the softmax's logits.
    layers_ : list of SparseAutoencoder
        As unsupervised pre-training left them; empty if there was none.
    hidden_layer_sizes_, activation_, head_weight_decay_, fine_tune_weight_decay_
        The settings that were used.
    fine_tune_dropout_, fine_tune_consistency_, validation_split_
        Likewise.
    temperature_ : float
        What the head's weights were divided by at the end, to calibrate the probabilities.
    scaling_, columns_, stages_, diagnostics_
        As in `SparseAutoencoder`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = AutoencoderClassifier(random_state=0).fit(X[:1200], y[:1200])
    >>> model.score(X[1200:], y[1200:]) > 0.92
    True
    """

    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = None
    unlabeled_label: object = None

    _loss = CrossEntropy()

    def fit(
        self,
        X: object,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_unlabeled: object = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from X and its labels, and from any further rows in ``X_unlabeled``.

        ``groups`` names each row's group, so that none is split when rows are held out.
        """
        read = partial(self._targets, None)
        return self._fit(X, y, read, sample_weight, X_unlabeled, groups)

    def partial_fit(
        self,
        X: object,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from one more batch. The first call needs ``classes``: every label there is."""
        if classes is None and not self.__sklearn_is_fitted__():
            raise ValueError("classes must be passed on the first call to partial_fit.")
        read = partial(self._targets, classes)
        return self._partial_fit(X, y, read, sample_weight)

    def predict(self, X: object) -> NDArray[Any]:
        """Return each row's likeliest label."""
        check_is_fitted(self)
        return self._predict(X, partial(_likeliest, self.classes_), self.classes_.dtype)

    def predict_proba(self, X: object) -> Floats:
        """Return the probability of each of ``classes_``, of shape (n_rows, n_classes)."""
        return self._predict(X, _probabilities, float)

    @classmethod
    def from_stack(
        cls,
        stack: StackedAutoencoder | SparseAutoencoder,
        coef: ArrayLike,
        intercept: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Build a fitted classifier from a stack's encoders and a softmax's weights.

        ``coef`` has shape (n_units, n_classes). ``classes`` names its columns, in any order.
        """
        if isinstance(stack, SparseAutoencoder):
            stack = StackedAutoencoder.from_layers([stack])
        encoders = stack._network.dense_layers[: len(stack.layers_)]
        weight = np.asarray(coef, encoders[0].weight.dtype)
        n_classes = weight.shape[-1]
        bias = np.zeros(n_classes) if intercept is None else np.ravel(intercept)
        names, order = np.unique(range(n_classes) if classes is None else classes, True)
        if weight.shape != (len(encoders[-1].bias), len(names)) or len(bias) != n_classes:
            raise ValueError(
                f"coef must have shape ({len(encoders[-1].bias)}, {len(names)}), and intercept "
                f"one value for each class; got {weight.shape} and {bias.shape}."
            )
        self = cls(stack=stack, dtype=stack.dtype, head_intercept=intercept is not None)
        head = Dense(weight[:, order], bias[order].astype(weight.dtype), "linear")
        refuse_broken_weights(head.weight, head.bias)
        self.network_ = Network((*encoders, head), len(encoders)).to_numpy()
        self.inputs_, self.classes_, self.layers_ = stack.inputs_, names, list(stack.layers_)
        self.pretrained_, self.stages_, self.diagnostics_ = [*encoders, head], [], []
        return self

    def _targets(self, classes: ArrayLike | None, y: ArrayLike, weight: Floats | None) -> Targets:
        present, codes, is_labelled = labels.read(y, self.unlabeled_label)
        if not self.__sklearn_is_fitted__():
            self.classes_ = present if classes is None else np.unique(classes)
        if len(self.classes_) < 2:
            found = "one class" if len(self.classes_) else "no labelled row"
            raise ValueError(
                f"y has {found}, and a classifier needs two classes. To "
                "find rows unlike the one class, use AutoencoderOutlierDetector."
            )
        if len(unknown := present[~np.isin(present, self.classes_)]):
            raise ValueError(f"y has labels that are not in classes_: {unknown[:5].tolist()}.")
        values = np.zeros(len(is_labelled), np.int64)
        values[is_labelled] = np.searchsorted(self.classes_, present)[codes]
        if self.class_weight is not None:
            weight = np.ones(len(values)) if weight is None else weight.copy()
            totals = np.bincount(values, weight * is_labelled, len(self.classes_))
            by_class = labels.class_weights(self.class_weight, self.classes_, totals)
            weight[is_labelled] *= by_class[values[is_labelled]]
        return Targets(values, is_labelled, len(self.classes_), weight)


def _likeliest(classes: NDArray[Any], x: Floats, logits: Floats) -> NDArray[Any]:
    likeliest: NDArray[Any] = classes[logits.argmax(axis=1)]
    return likeliest


def _probabilities(x: Floats, logits: Floats) -> Floats:
    probabilities: Floats = np.exp(log_softmax(logits.astype(np.float64)))
    return probabilities
