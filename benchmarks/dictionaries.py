"""BatchTopK and Matryoshka dictionaries against SAELens's, and parents that children absorb."""

import tempfile
import time
from importlib.util import find_spec

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import SEEDS, duration, print_table
from saestack import TopKAutoencoder
from saestack.export.saelens import from_saelens

K, EPOCHS, RATES = 32, 3, (2e-3, 3e-3, 5e-3)
# Steps of silence after which SAELens tries to revive a unit. Its default outlasts these runs.
DEAD_WINDOW = 20


def on_one_thread(function, *args):
    """The result of one call, and its CPU seconds."""
    with threadpool_limits(1):
        began = time.process_time()
        return function(*args), time.process_time() - began


def widths(n_units):
    return [n_units // 16, n_units // 4, n_units]


def unexplained(model, X, width=None):
    codes = model.transform(X)
    codes.data[codes.indices >= (width or model.n_components_)] = 0
    return np.square(model.inverse_transform(codes) - X).mean() / X.var(axis=0, dtype=float).mean()


def saelens(X, n_units, k, is_nested, rate, batch=512):
    """A model that SAELens trained and saved for inference."""
    from benchmarks.rivals.saelens_trainer import train

    form = {"architecture": "batchtopk"}
    if is_nested:
        form = {"architecture": "matryoshka_batchtopk", "matryoshka_widths": widths(n_units)}
    trainer = {"lr": rate, "train_batch_size_samples": batch, "dead_feature_window": DEAD_WINDOW}
    sae = train(X, n_units, EPOCHS, 0, k=k, trainer=trainer, **form)
    with tempfile.TemporaryDirectory() as folder:
        sae.save_inference_model(folder)
        return from_saelens(folder)


def tuned_saelens(X, validation, n_units, is_nested):
    """The rate is chosen on as many steps, with half the rows, batch and k, and ¼ of the units."""
    errors = {
        rate: unexplained(saelens(X[::2], n_units // 4, K // 2, is_nested, rate, 256), validation)
        for rate in RATES
    }
    rate = min(errors, key=errors.get)
    return rate, *on_one_thread(saelens, X, n_units, K, is_nested, rate)


def ordinary(activations):
    """A row for each token but the first of its sequence."""
    return activations[:, 1:].reshape(-1, activations.shape[-1])


def fits(train, validation, n_units):
    """Each method's name, model and CPU seconds."""
    X = ordinary(train)
    forms = {
        "row": {},
        "batch": {"selection": "batch"},
        "nested": {"selection": "batch", "nested": widths(n_units)},
    }
    for name, form in forms.items():
        for rows, remark in (X, ""), (train, ", with first tokens"):
            model = TopKAutoencoder(n_units, K, random_state=0, **form)
            yield f"saestack {name}{remark}", *on_one_thread(model.fit, rows)
        if form:
            model = TopKAutoencoder(n_units, K, n_epochs=EPOCHS, random_state=0, **form)
            yield f"saestack {name}, {EPOCHS} epochs", *on_one_thread(model.fit, X)
        if form and find_spec("sae_lens"):
            rate, *result = tuned_saelens(X, ordinary(validation), n_units, "nested" in form)
            yield f"SAELens {name}, rate {rate:g}", *result


def language_model(quick):
    from benchmarks.language_model import NAME, LanguageModel

    n_train, n_other, n_spliced, n_units = (8, 4, 2, 256) if quick else (512, 128, 32, 4096)
    language = LanguageModel()
    known = language.activations(language.sequences("valid", n_train + n_other // 2))
    sequences = language.sequences("test", n_other)
    X, spliced, rows = ordinary(language.activations(sequences)), sequences[:n_spliced], []
    for name, model, seconds in fits(known[:n_train], known[n_train:], n_units):
        codes = model.transform(X)
        rows.append(
            {
                "Method": name,
                "Unexplained": f"{unexplained(model, X):.3f}",
                "By the first 1/16": f"{unexplained(model, X, n_units // 16):.3f}",
                "Active": f"{codes.nnz / len(X):.1f}",
                "Dead": f"{1 - len(np.unique(codes.indices)) / n_units:.1%}",
                "Spliced loss": f"{language.loss(spliced, model.reconstruct):.3f}",
                "CPU time": duration(seconds),
            }
        )
    print_table(
        f"{NAME}: {len(ordinary(known[:n_train])):,} tokens, {n_units:,} units, k = {K}, measured "
        f"on {len(X):,} of another text. The model's own loss is {language.loss(spliced):.3f}.",
        rows,
    )


def families(n_rows, rng, n_parents=16, n_children=3):
    """Orthogonal features, of which a child fires only with its parent; and where parents fire."""
    parents = rng.random((n_rows, n_parents)) < 2 / n_parents
    children = rng.integers(n_children + 1, size=(*parents.shape, 1)) == np.arange(n_children)
    is_on = np.hstack([parents, (children & parents[..., None]).reshape(n_rows, -1)])
    atoms = np.linalg.qr(rng.standard_normal((128, is_on.shape[1])))[0].T
    return is_on * rng.normal(1, 0.05, is_on.shape) @ atoms, parents


def absorption(quick):
    forms = {"row": {}, "batch": {"selection": "batch"}}
    forms["nested"] = {"selection": "batch", "nested": (16, 64)}
    found = {name: [] for name in forms}
    for seed in SEEDS[: 1 if quick else None]:
        X, parents = families(2000 if quick else 20_000, np.random.default_rng(10 + seed))
        for name, form in forms.items():
            fires = TopKAutoencoder(64, 4, random_state=seed, **form).fit_transform(X).toarray() > 0
            f1 = 2.0 * parents.T @ fires / (parents.sum(axis=0)[:, None] + fires.sum(axis=0))
            found[name].append(np.mean(f1.max(axis=1) > 0.9))
    print_table(
        "Of 16 parents with 3 children each, the share that one unit detects, with F1 above 0.9.",
        [{name: f"{np.mean(shares):.0%}" for name, shares in found.items()}],
    )


def main(quick):
    absorption(quick)
    if not find_spec("transformers"):
        print("Left out the language model, which needs transformers.\n")
        return
    if not find_spec("sae_lens"):
        print("Left out SAELens, which is not installed.\n")
    language_model(quick)
