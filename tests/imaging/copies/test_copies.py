from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from scipy.ndimage import gaussian_filter
from scipy.sparse.csgraph import connected_components

from benchmarks.audit_copies import KINDS, development_rows, write_copy
from retinakit.imaging.copies import copy_groups, find_copies
from retinakit.imaging.copies.neighbours import NeighbourIndex
from retinakit.imaging.copies.phash import near_hashes, phash

CHANGES = {
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(137, Image.Resampling.BILINEAR),
    "zoomed past the rim": lambda image: ImageOps.crop(image, image.height // 6),
    "darkened": lambda image: ImageEnhance.Brightness(image).enhance(0.5),
    "grey": ImageOps.grayscale,
    "squashed": lambda image: image.resize((224, 300)),
}


@pytest.fixture(scope="module")
def photo(example_photo):
    return ImageOps.contain(Image.open(example_photo), (448, 448))


def saved(folder, images):
    paths = [folder / f"{number}.jpg" for number in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        image.save(path)
    return paths


@pytest.mark.parametrize("change", CHANGES)
def test_an_altered_copy_is_found(tmp_path, photo, change):
    assert copy_groups(saved(tmp_path, [photo, CHANGES[change](photo)])).tolist() == [0, 0]


def test_close_copies_do_not_hide_distant_ones(tmp_path, photo):
    turned = CHANGES["turned"](photo)
    images = [ImageEnhance.Color(i).enhance(1 + n / 50) for i in (photo, turned) for n in range(6)]
    copies = find_copies(saved(tmp_path, images))
    assert set(copies.groups) == {0}
    assert len(copies.pairs) == len(images) - 1


def test_blank_pictures_match_only_if_identical_and_unreadable_ones_never(tmp_path):
    blanks = [Image.new("RGB", (64, 64), colour) for colour in ("red", "black", "red")]
    paths = saved(tmp_path, [*blanks, Image.new("RGB", (1, 1), "blue")])
    copies = find_copies([tmp_path / "gone.jpg", *paths, tmp_path / "gone.jpg"])
    assert copies.groups.tolist() == [0, 1, 2, 1, 3, 4]
    assert list(copies.unreadable) == [0, 5]
    assert copy_groups([]).tolist() == []


@pytest.mark.parametrize(("source", "least_found"), [("odir", 39), ("mexico_oct", 39)])
def test_real_copies_are_found_and_other_patients_are_not(
    shared_data, tmp_path, source, least_found
):
    rows = development_rows(shared_data / source).drop_duplicates("patient")
    originals, rng = list(rows["path"].sample(40, random_state=0)), np.random.default_rng(0)
    copies = [
        write_copy(path, KINDS[number % len(KINDS)], tmp_path / f"{number}.jpg", rng)
        for number, path in enumerate(originals)
    ]
    groups = copy_groups([*originals, *copies])
    assert len(set(groups[:40])) == 40
    assert (groups[:40] == groups[40:]).sum() >= least_found


def b_scan(seed):
    """The same curved layers for every seed, with spots of its own."""
    depth = np.arange(228)[:, None] - 70 - 20 * np.sin(np.linspace(0, 3, 560))
    layers = np.interp(depth, [0, 5, 20, 35, 45, 50, 60, 110], [25, 170, 70, 110, 50, 220, 90, 25])
    spots = gaussian_filter(np.random.default_rng(seed).standard_normal(depth.shape), 3)
    return Image.fromarray((layers * np.exp(spots)).clip(0, 255).astype(np.uint8))


def test_b_scans_are_told_apart_by_their_spots_and_not_their_layers(tmp_path):
    scans = [b_scan(seed) for seed in range(3)]
    zoomed = [ImageOps.mirror(scan.crop((70, 20, 480, 187))).rotate(12) for scan in scans]
    assert copy_groups(saved(tmp_path, scans + zoomed)).tolist() == [0, 1, 2, 0, 1, 2]


def test_the_index_finds_near_twins_across_its_cells():
    rng = np.random.default_rng(0)
    vectors = np.tile(rng.standard_normal((3000, 42)), (2, 1)) + rng.normal(0, 0.02, (6000, 42))
    vectors *= 127 / np.linalg.norm(vectors, axis=1, keepdims=True)
    places = np.arange(6000)
    found, _ = NeighbourIndex(vectors.astype(np.int8)).nearest(places < 3000, places)
    assert np.mean(found[:3000] == places[3000:]) > 0.95
    assert set(found[3000:]) == {-1}


def test_phash_is_that_of_the_imagehash_library(photo):
    imagehash = pytest.importorskip("imagehash")
    for image in (photo, CHANGES["turned"](photo)):
        assert f"{phash(np.asarray(image)):016x}" == str(imagehash.phash(image))


def test_hash_groups_are_the_chains_within_eight_bits():
    hashes = np.random.default_rng(0).integers(2**36, size=200, dtype=np.uint64)
    near = np.bitwise_count(hashes[:, None] ^ hashes) <= 8
    linked = np.zeros_like(near)
    for first, second, _ in near_hashes(hashes.tolist()):
        linked[first, second] = True
    expected = connected_components(near)[1]
    assert max(Counter(expected).values()) > 2
    np.testing.assert_array_equal(connected_components(linked)[1], expected)
