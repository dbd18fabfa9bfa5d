import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from saestack.data import (
    edge_patches,
    load_photos,
    load_picture,
    load_pictures,
    normalize_patches,
    sample_patches,
    whiten_picture,
)


def test_whitening_scales_a_wave_by_the_formula():
    y, x = np.mgrid[:20, :35]
    wave = np.cos(2 * np.pi * (3 * y / 20 + 7 * x / 35))
    gain = 0.25 * np.exp(-((0.25 / 0.4) ** 4))  # r = hypot(0.15, 0.2)
    assert_allclose(whiten_picture(wave + 5), gain * wave, atol=1e-6)
    colour = np.dstack([wave, -wave, 0 * wave])
    assert_allclose(whiten_picture(colour), gain * colour, atol=1e-6)


@pytest.mark.parametrize("channels", [(), (3,)])
def test_patches_are_seeded_pieces_from_every_place(channels):
    rng = np.random.default_rng(0)
    pictures = [rng.random((*shape, *channels), dtype=np.float32) for shape in [(4, 6), (5, 3)]]
    pieces = {
        picture[top : top + 3, left : left + 3].tobytes()
        for picture in pictures
        for top in range(picture.shape[0] - 2)
        for left in range(picture.shape[1] - 2)
    }
    patches = sample_patches(pictures, 500, 3, random_state=1)
    assert {patch.tobytes() for patch in patches} == pieces
    assert_array_equal(patches, sample_patches(pictures, 500, 3, random_state=1))


def test_normalisation_is_the_tutorials():
    patches = np.random.default_rng(0).laplace(size=(200, 16))
    centred = patches - patches.mean(axis=1, keepdims=True)
    expected = np.interp(centred, [-3 * centred.std(), 3 * centred.std()], [0.1, 0.9])
    assert_allclose(normalize_patches(patches), expected, atol=1e-6)


def test_edge_patches_from_the_bundled_photos_and_from_a_folder(tmp_path):
    photos = load_photos()
    assert len(photos) == 8
    patches = edge_patches(random_state=0)
    assert patches.shape == (10_000, 64)
    assert (patches.min(), patches.max()) == pytest.approx((0.1, 0.9))
    Image.fromarray(np.uint8(np.round(photos[0] * 255))).save(tmp_path / "a.PNG")
    (tmp_path / "._a.png").write_text("not a picture")
    assert_array_equal(edge_patches(tmp_path, 50, 8, 0), edge_patches(photos[:1], 50, 8, 0))


def test_unusable_pictures_are_refused(tmp_path):
    with pytest.raises(ValueError, match="at least 8 × 8"):
        sample_patches([np.ones((5, 20))], 3)
    with pytest.raises(ValueError, match="flat"):
        edge_patches([np.full((31, 23), 0.3)])
    (tmp_path / "a.png").write_text("words")
    with pytest.raises(ValueError, match="can't be read as a picture"):
        load_picture(tmp_path / "a.png")


def test_deep_transparent_and_turned_pictures(tmp_path):
    Image.fromarray(np.array([[0, 13107, 65535]], np.uint16)).save(tmp_path / "deep.png")
    assert_allclose(load_picture(tmp_path / "deep.png"), [[0, 0.2, 1]])
    Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], np.uint8)).save(tmp_path / "a.png")
    assert load_picture(tmp_path / "a.png").tolist() == [[1, 0]]
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (4, 2)).save(tmp_path / "turned.jpg", exif=exif)
    assert load_picture(tmp_path / "turned.jpg", colour=None).shape == (4, 2, 3)


def test_the_package_loads_its_parts_lazily():
    code = "import sys, saestack.data; print({'pandas', 'sklearn', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_link_back_up_repeats_no_picture(tmp_path):
    (tmp_path / "cats").mkdir()
    Image.new("L", (4, 4)).save(tmp_path / "cats" / "one.png")
    (tmp_path / "cats" / "up").symlink_to(tmp_path)
    assert len(load_pictures(tmp_path)) == 1
