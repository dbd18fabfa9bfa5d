"""The documented setting for the best accuracy on MNIST, with no convolution or distortions."""

from benchmarks.measure import duration, in_own_process, print_table
from benchmarks.mnist import fit
from saestack import AutoencoderClassifier

SETTING = {"hidden_layer_sizes": (400, 300), "fine_tune_consistency": 1, "fine_tune_max_iter": 400}


def main(quick):
    model = AutoencoderClassifier(**SETTING, random_state=0)
    accuracy, seconds, megabytes = in_own_process(fit, model, 300 if quick else None)
    setting = ", ".join(f"{name}={value!r}" for name, value in SETTING.items())
    print_table(
        f"`AutoencoderClassifier({setting})`.",
        [
            {
                "accuracy": f"{accuracy:.2%}",
                "time": duration(seconds),
                "memory": f"{megabytes:.0f} MB",
            }
        ],
    )
