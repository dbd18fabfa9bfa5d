"""Make the pictures in docs/images. Run as `python docs/figures.py`; the last needs Chromium."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from saestack import AutoencoderClassifier, SparseAutoencoder, plots
from saestack.data import edge_patches
from saestack.network.sparsity import Sparsity
from saestack.plots.drawing import offscreen_axes

IMAGES = Path(__file__).parent / "images"


def edges(path: Path) -> None:
    model = SparseAutoencoder(
        n_components=25,
        sparsity_target=0.01,
        sparsity_weight=3,
        weight_decay=1e-4,
        decoder="sigmoid",
        scaling=None,
        solver="lbfgs",
        random_state=0,
    ).fit(edge_patches(random_state=0))
    with offscreen_axes() as ax:
        plots.filters(model, image_shape=(8, 8), ax=ax)
        tiles = Image.fromarray(np.asarray(ax.images[0].get_array()))
    tiles.resize((8 * tiles.width, 8 * tiles.height), Image.Resampling.NEAREST).save(path)


def kl(path: Path) -> None:
    rho_hat = np.linspace(0, 1, 2001)
    with offscreen_axes(height=2.8) as ax:
        for rho, colour in zip((0.05, 0.2, 0.5), ("C0", "C1", "C2"), strict=True):
            ax.plot(rho_hat, Sparsity(rho, 1)(rho_hat, "sigmoid"), color=colour, label=f"ρ = {rho}")
            ax.plot(rho, 0, "o", color=colour, markersize=5, clip_on=False, zorder=3)
        ax.set(xlim=(0, 1), ylim=(0, 2), xlabel=r"a unit's mean activation $\hat\rho$")
        ax.set(ylabel=r"$\mathrm{KL}(\rho \,\Vert\, \hat\rho)$", yticks=np.arange(0, 2.1, 0.5))
        ax.legend(frameon=False, loc="upper center")
        ax.figure.savefig(path, dpi=130)


def report(path: Path) -> None:
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    model = AutoencoderClassifier(random_state=0).fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        plots.write_report(
            model, X_test, y_test, path=page, title="Handwritten digits", rows="held out at random"
        )
        options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1000,1400"]
        options += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}"]
        subprocess.run(
            ["chromium", *options, f"--screenshot={path}", page.as_uri()],
            check=True,
            capture_output=True,
        )
    Image.open(path).crop((0, 0, 1000, 1048)).save(path)


if __name__ == "__main__":
    for draw in (edges, kl, report):
        target = IMAGES / f"{draw.__name__}.png"
        draw(target)
        few_colours = Image.open(target).convert("RGB").quantize()
        few_colours.save(target, optimize=True)
