"""Files changed at random are read, or refused with a ValueError, in little memory."""

import gzip
import json
import tracemalloc
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from safetensors import safe_open

from saestack import AutoencoderClassifier, load, save
from saestack.data import ColumnEncoder, read_table
from saestack.storage.treefile import _checksum

ROUNDS = 50
TEXT = {
    "plain.csv": b'id,size,"a, b",kind\n' + b'1,2.5,"3,5",x\n2,,4,"y ""z"""\n' * 6,
    "european.csv": "\ufeffsep=;\r\nGröße;b\r\n".encode() + b"1,5;1.000,25\r\n" * 8,
    "aligned.txt": b"\n# note\n  u1   u2\n" + b"  1.0e-1   2\n" * 8,
    "units.csv": b"name,2020\n" + b"".join(b"%d.5 kg,%d\n" % (n, n) for n in range(12)),
    "wide.tsv": ("a\tb\n" + "1\t2\n" * 8).encode("utf-16"),
}
IDX = b"\0\0\x08\x03" + np.array([4, 3, 2], ">u4").tobytes() + bytes(range(24))
FILES = TEXT | {"images-idx3-ubyte": IDX, "images-idx3-ubyte.gz": gzip.compress(IDX, mtime=0)}
MARKS = b'\0\xff\x7f\n\r\t ,;".#-e9'
NODES = [
    *[None, True, -1, 2**70, 1.5, "", "U", "U99999999", "V99999999", "O", "(9999,9999)f8"],
    *[[], [[]], [10**9], {}, {"same": 0}, {"tuple": []}, {"dict": [[[], 1]]}, {"float": "nan"}],
    {"tensor": "coefs_.0"},
    {"scalar": "a", "dtype": "<U99999999"},
]


@pytest.fixture(autouse=True)
def little_memory():
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.integers(1, 5)):
        start, mark = rng.integers(len(content) + 1), bytes([rng.choice(list(MARKS))])
        length = rng.choice([0, 1, 1, 1, 5, len(content)])
        content[start : start + length] = mark * rng.choice([0, 1, 1, 3])
    return bytes(content)


@pytest.mark.parametrize("name", FILES)
def test_the_readers(name, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / name
    path.write_bytes(FILES[name])
    assert read_table(path).n_rows >= 4
    tracemalloc.start()
    for _ in range(ROUNDS):
        path.write_bytes(mutated(FILES[name], rng))
        try:
            assert len(frame := read_table(path).frame)
        except ValueError as error:
            assert name in str(error), path.read_bytes()  # noqa: PT017
            continue
        with suppress(ValueError):
            assert np.isfinite(ColumnEncoder.learn(frame).encode(frame)).all()


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def test_the_model_loader_behind_a_valid_checksum(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "model.safetensors"
    frame = pd.DataFrame({"x": np.arange(20.0) % 7, "kind": ["a", "b"] * 10})
    model = AutoencoderClassifier((2,), max_iter=1, fine_tune=False, random_state=0)
    save(model.fit(frame, np.array(["no", "yes"] * 10)), path)
    tensors = safetensors.numpy.load_file(path)
    with safe_open(path, framework="np") as file:
        metadata = file.metadata()

    def load_tree(tree):
        changed = metadata | {"tree": tree, "crc32": _checksum(tree, tensors)}
        path.write_bytes(safetensors.numpy.save(tensors, changed))
        return load(path)

    tracemalloc.start()
    with pytest.raises(ValueError, match="is damaged"):
        load_tree("[" * 10**5 + "]" * 10**5)
    for _ in range(2 * ROUNDS):
        tree = json.loads(metadata["tree"])
        found = list(places(tree))
        parent, key = found[rng.integers(len(found))]
        parent[key] = NODES[rng.integers(len(NODES))]
        with suppress(ValueError):
            assert isinstance(load_tree(json.dumps(tree)), AutoencoderClassifier)
