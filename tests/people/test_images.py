import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from kinelens.errors import MediaError, UsageError
from kinelens.media import images
from kinelens.media.images import Photo

PICTURE = np.random.default_rng(0).integers(256, size=(12, 20, 3), dtype=np.uint8)


def whole(source, **options):
    photo = Photo(source, **options)
    return photo.view(photo.box, photo.height, photo.width)


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.fixture
def awkward(shared_data):
    return shared_data / "awkward-images"


def test_every_exif_orientation_is_shown_upright(awkward):
    upright = whole(awkward / "exif" / "Portrait_1.jpg")
    for path in sorted((awkward / "exif").glob("*.jpg")):
        with Image.open(path) as image:
            assert max(difference(whole(source), upright) for source in (path, image)) < 4, path


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("size", [(208, 160), (1, 9), (9, 1)])
def test_a_turned_jpeg_gives_pillows_pixels_and_the_views_of_those(tmp_path, orientation, size):
    exif, path = Image.Exif(), tmp_path / "turned.jpg"
    exif[0x0112] = orientation
    Image.fromarray(PICTURE).resize(size).save(path, exif=exif, progressive=orientation % 2)
    photo, shown = Photo(path), np.asarray(ImageOps.exif_transpose(Image.open(path)))
    np.testing.assert_array_equal(photo.pixels(), shown)
    box = [0.1 * photo.width, 0.3 * photo.height, 0.7 * photo.width, 0.9 * photo.height]
    np.testing.assert_allclose(photo.view(box, 70, 50), Photo(shown).view(box, 70, 50), atol=1)
    assert difference(photo.view(photo.box, 12, 10), Photo(shown).view(photo.box, 12, 10)) < 4


def test_views_that_were_announced_share_one_decoding(tmp_path, monkeypatch):
    Image.fromarray(PICTURE).resize((800, 600)).save(tmp_path / "large.jpg")
    reductions, decoded = [], images.decoded
    monkeypatch.setattr(images, "decoded", lambda path, by: reductions.append(by) or decoded(path, by))
    photo, boxes = Photo(tmp_path / "large.jpg"), [[0, 0, 800, 600], [0, 0, 100, 100], [0, 0, 200, 200]]
    for box in boxes:
        photo.for_views(boxes, 32).view(box, 32, 32)
    assert reductions == [2]
    # Another task's view does not depend on that.
    photo.view(photo.box, 32, 32)
    assert reductions == [2, 8]


def test_every_awkward_file_has_its_displayed_size_and_a_picture(awkward):
    paths = [path for path in awkward.rglob("*.*") if path.suffix != ".txt"]
    assert len(paths) > 20
    for path in paths:
        photo = Photo(path)
        assert photo.pixels().shape == (photo.height, photo.width, 3) and photo.pixels().min() < 200, path


def test_cmyk_looks_like_its_rgb_twin(awkward):
    assert (
        difference(*(whole(awkward / "formats" / f"pil_sample_{kind}.jpg") for kind in ("cmyk", "rgb"))) < 25
    )


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
def test_sixteen_bits_are_scaled_and_not_clipped(tmp_path, suffix):
    Image.fromarray(PICTURE[..., 0].astype(np.uint16) * 257).save(tmp_path / f"deep{suffix}")
    np.testing.assert_array_equal(whole(tmp_path / f"deep{suffix}"), PICTURE[..., :1].repeat(3, axis=2))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
def test_other_formats_are_turned_once(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / f"turned{suffix}", exif=exif, lossless=True)
    np.testing.assert_array_equal(whole(tmp_path / f"turned{suffix}"), PICTURE)


def test_transparency_shows_white_whatever_is_stored_under_it(tmp_path):
    Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 200, 128], [9, 8, 7, 255]]], np.uint8)).save(
        tmp_path / "a.png"
    )
    assert whole(tmp_path / "a.png").tolist() == [[[255, 255, 255], [127, 127, 227], [9, 8, 7]]]


def test_arrays_in_any_form_give_the_same_picture():
    padded = np.dstack([PICTURE, PICTURE[..., :1]])[..., :3]
    for source in (padded, np.asfortranarray(PICTURE), torch.from_numpy(PICTURE), Image.fromarray(PICTURE)):
        np.testing.assert_array_equal(whole(source), PICTURE)
    np.testing.assert_array_equal(whole(PICTURE[..., ::-1], color="bgr"), PICTURE)
    np.testing.assert_array_equal(whole(PICTURE[..., 0])[..., 2], PICTURE[..., 0])


def test_a_large_turned_jpeg_is_decoded_small_and_gives_the_same_view(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PICTURE).resize((1200, 1600), Image.Resampling.BICUBIC).save(
        tmp_path / "a.jpg", exif=exif, subsampling=0
    )
    photo, box = Photo(tmp_path / "a.jpg"), [300, 200, 1600, 1200]
    view = photo.view(box, 64, 64)
    assert list(photo._decoded) == [8]
    assert difference(view, Photo(photo.pixels()).view(box, 64, 64)) < 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (PICTURE / 255, "must be uint8"),
        (PICTURE.transpose(2, 0, 1), r"shape \(3, 12, 20\)"),
        (PICTURE[None], "give a list"),
        (b"\xff\xd8", "not bytes"),
    ],
)
def test_what_is_no_image_is_explained(source, message):
    with pytest.raises(UsageError, match=message):
        Photo(source)


def test_files_that_cannot_be_read_are_explained(tmp_path, monkeypatch):
    Image.fromarray(PICTURE).resize((400, 400)).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:4000])
    (tmp_path / "script.jpg").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n")
    for name, message in {
        "cut.jpg": "damaged",
        "script.jpg": "not a JPEG",
        "no.jpg": "does not exist",
    }.items():
        with pytest.raises(MediaError, match=message):
            whole(tmp_path / name)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(MediaError, match="over 2,000 pixels"):
        Photo(tmp_path / "whole.jpg")
