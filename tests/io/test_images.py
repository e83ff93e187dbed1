import io
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from scaling.core.errors import DataValueError, FileFormatError, MissingDependencyError
from scaling.io.images import compute_content_hashes, compute_image_shape, decode_images
from scaling.io.tables import read_table

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 8, 6, 3), dtype=np.uint8)


def encode_image(pixels, image_format="PNG", **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, image_format, **options)
    return buffer.getvalue()


def build_image_column(values):
    return read_table(pd.DataFrame({"image": list(values), "label": 0}))["image"]


def test_files_bytes_and_structs_give_the_same_pixels_and_hashes(tmp_path):
    encoded = [encode_image(pixels) for pixels in PIXELS]
    (tmp_path / "cat").mkdir()
    for number, content in enumerate(encoded):
        (tmp_path / "cat" / f"{number}.png").write_bytes(content)
    structs = [{"bytes": content, "path": "unused.png"} for content in encoded]
    pd.DataFrame({"image": structs, "raw": encoded}).to_parquet(tmp_path / "images.parquet")
    stored = read_table(tmp_path / "images.parquet")
    hashes = compute_content_hashes(build_image_column(encoded))
    assert hashes.dtype == np.uint64
    assert len(set(hashes)) == 3
    for column in (stored["image"], stored["raw"], read_table(tmp_path)["image"]):
        np.testing.assert_array_equal(decode_images(column), PIXELS)
        np.testing.assert_array_equal(compute_content_hashes(column), hashes)


@pytest.mark.parametrize("arrays", [PIXELS, PIXELS / 255, PIXELS * 1.0, np.moveaxis(PIXELS, 3, 1)])
def test_arrays_may_be_floats_or_have_channels_first(arrays):
    np.testing.assert_array_equal(decode_images(build_image_column(arrays)), PIXELS)


def test_grey_and_high_depth_images_become_rgb():
    grey = PIXELS[0, :, :, 0]
    decoded = decode_images(
        build_image_column([encode_image(grey), encode_image(grey.astype(np.uint16) * 257)])
    )
    np.testing.assert_array_equal(decoded, np.broadcast_to(grey[..., None], (2, 8, 6, 3)))


def test_exif_orientation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    column = build_image_column([encode_image(np.rot90(PIXELS[0]), exif=exif)])
    np.testing.assert_array_equal(decode_images(column), PIXELS[:1])


@pytest.mark.parametrize(("size", "shape"), [(None, (32, 64)), (10, (5, 10)), (500, (100, 200))])
def test_mixed_sizes_take_the_median_shape_up_to_the_cap(size, shape):
    column = build_image_column(
        encode_image(np.full((side, 2 * side), 77, np.uint8)) for side in (9, 300, 100)
    )
    assert compute_image_shape(column, size) == (*shape, 3)
    np.testing.assert_array_equal(decode_images(column, size), np.full((3, *shape, 3), 77))


@pytest.mark.parametrize(
    "invalid_image", [b"text", encode_image(PIXELS[0])[:90], None, PIXELS[0] * np.nan]
)
def test_invalid_image_error_has_row_number(invalid_image):
    with pytest.raises(DataValueError, match=r"[Rr]ow 1 "):
        decode_images(build_image_column([encode_image(PIXELS[0]), invalid_image]))


def test_invalid_file_error_has_path(tmp_path):
    (tmp_path / "broken.png").touch()
    with pytest.raises(DataValueError, match=r"broken\.png"):
        decode_images(build_image_column([tmp_path / "broken.png"]))


def test_missing_pillow_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(MissingDependencyError, match=r"roc-scaling\[images\]"):
        decode_images(build_image_column(PIXELS))


@pytest.mark.parametrize(
    ("dtype", "black", "white", "image_format"),
    [
        (np.uint16, 0, 4095, "PNG"),
        (np.uint16, 0, 65535, "PPM"),
        (np.uint16, 0, 1023, "TIFF"),
        (np.int32, -1024, 3071, "TIFF"),
        (np.float32, 0, 1, "TIFF"),
        (np.float32, 0, 1.2, None),
        (np.float32, -2, 2, None),
        (np.uint16, 0, 65535, None),
    ],
)
def test_high_depth_images_share_one_intensity_range(dtype, black, white, image_format):
    bright = np.arange(256).reshape(16, 16)
    greys = np.stack([bright, bright // 4])
    high_depth = (black + greys / 255 * (white - black)).astype(dtype)
    decoded = decode_images(
        build_image_column(
            encode_image(image, image_format) if image_format else image for image in high_depth
        )
    )
    np.testing.assert_array_equal(decoded[..., 0], greys)


@pytest.mark.parametrize(("foreground", "mode"), [(0, "RGBA"), (0, "LA"), (0, "P"), (255, "RGBA")])
def test_foreground_contrasts_with_transparent_background(foreground, mode):
    is_foreground = np.eye(8, dtype=bool)
    pixels = np.full((8, 8, 4), foreground, np.uint8)
    pixels[..., 3] = 255 * is_foreground
    buffer = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(buffer, "PNG")
    decoded = decode_images(build_image_column([buffer.getvalue()]))
    np.testing.assert_array_equal(
        decoded[0, ..., 0], np.where(is_foreground, foreground, 255 - foreground)
    )


def test_no_image_in_a_directory_is_skipped(tmp_path):
    (tmp_path / "cat").mkdir()
    grey = np.full((16, 16), 90, np.uint8)
    for name, image_format in {
        "a.avif": "AVIF",
        "b.jfif": "JPEG",
        "c.pgm": "PPM",
        "d": "PNG",
    }.items():
        (tmp_path / "cat" / name).write_bytes(encode_image(grey, image_format))
    decoded = decode_images(read_table(tmp_path)["image"])
    np.testing.assert_allclose(decoded, np.full((4, 16, 16, 3), 90), atol=2)
    (tmp_path / "cat" / "e.heic").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(DataValueError, match=r"e\.heic"):
        decode_images(read_table(tmp_path)["image"])


def test_split_directories_are_rejected_as_classes(tmp_path):
    for name in ("train/cat/1.png", "train/dog/1.png", "test/cat/1.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    with pytest.raises(FileFormatError, match=r"train\.$"):
        read_table(tmp_path)
