"""Decoder of image columns: files, encoded bytes, Hugging Face structs or NumPy arrays."""

import hashlib
import io
import re
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy from PIL import ExifTags, Image, ImageOps

from scaling.core.errors import DataValueError, FileFormatError, MissingDependencyError

DEFAULT_SIZE = 64

_IMAGE_SUFFIX = re.compile(r"(?i)\.(avif|bmp|gif|hei[cf]|j(fif|p2|pe?g)|png|p[bgnp]m|tiff?|webp)")
_SIDECAR_SUFFIX = re.compile(
    r"(?i)\.(csv|db|html?|ini|jsonl?|log|md|parquet|py|tsv|txt|xml|ya?ml|zip)"
)
_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}
# The value of white as a fraction, and at depths of 8, 10, 12, 14 and 16 bits.
_WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)

type _ImageSource = Path | bytes | NDArray[Any]
type _OpenImage = Image.Image | NDArray[Any]
type _IntensityRanges = dict[bool, tuple[float, float]]
"""The black and white levels of high-depth images, by whether their samples are floats."""


def is_image_directory(path: Path) -> bool:
    """Return whether `path` is a directory with images in its subdirectories."""
    return any(_IMAGE_SUFFIX.fullmatch(file.suffix) for file in _find_class_files(path))


def list_labelled_images(directory: Path) -> pd.DataFrame:
    """Return the columns `image` and `label` of a directory with a subdirectory for each class.

    A file of an unknown type is listed too, so that it is decoded or reported, and never skipped.

    Raises:
        FileFormatError: There are no such subdirectories, or they are named like splits.
    """
    if not is_image_directory(directory):
        raise FileFormatError(
            f"The directory {directory} has no Parquet files and no subdirectories of images. Give "
            "a file, or a directory with a subdirectory for each class, such as cat/ and dog/."
        )
    files = sorted(_find_class_files(directory))
    labels = [file.parts[0] for file in files]
    if {label.lower() for label in set(labels)} <= _SPLIT_NAMES:
        raise FileFormatError(
            f"The subdirectories of {directory} are splits, not classes. Give the one to train on, "
            f"such as {directory / max(set(labels), key=labels.count)}."
        )
    root = directory.absolute()
    columns = {"image": [root / file for file in files], "label": labels}
    return pd.DataFrame(columns, pd.RangeIndex(1, len(files) + 1))


def is_image_column(column: pd.Series) -> bool:
    """Return whether the first non-missing value has a type that `decode_images` accepts."""
    return _get_source(column.iloc[int(column.notna().argmax())]) is not None


def compute_image_shape(column: pd.Series, size: int | None = None) -> tuple[int, int, int]:
    """Return the (height, width, channels) of a decoded image, from the image headers alone.

    It is the median height and width, scaled down until neither exceeds `size` pixels.
    """
    shape = np.median(list(_map_images(column, _get_upright_shape)), axis=0)
    scale = min(1, (size or DEFAULT_SIZE) / shape.max())
    height, width = (max(1, round(side * scale)) for side in shape)
    return height, width, 3


def decode_images(column: pd.Series, size: int | None = None) -> NDArray[np.uint8]:
    """Return RGB pixels with shape [row_count, *compute_image_shape(column, size)].

    Raises:
        DataValueError: An image is missing or cannot be decoded.
        MissingDependencyError: Pillow is not installed.
    """
    height, width, channels = compute_image_shape(column, size)
    ranges = _compute_intensity_ranges(column)
    pixels = _map_images(column, lambda image: _decode_pixels(image, height, width, ranges))
    return np.fromiter(pixels, np.dtype((np.uint8, (height, width, channels))), len(column))


def compute_content_hashes(column: pd.Series) -> NDArray[np.uint64]:
    """Return a hash of each image's encoded content, independent of its file name."""
    return np.fromiter(_map_sources(column, _hash_source), np.uint64, len(column))


def _find_class_files(directory: Path) -> Iterator[Path]:
    """Yield the relative paths of the files in subdirectories, except hidden and sidecar files."""
    for path in directory.glob("*/**/*"):
        file = path.relative_to(directory)
        is_hidden = any(name.startswith((".", "__MACOSX")) for name in file.parts)
        if not (is_hidden or _SIDECAR_SUFFIX.fullmatch(file.suffix) or path.is_dir()):
            yield file


def _get_source(value: object) -> _ImageSource | None:
    if isinstance(value, dict) and "bytes" in value:
        value = value["bytes"] or (value.get("path") and Path(value["path"]))
    if isinstance(value, Path | bytes) or (isinstance(value, np.ndarray) and value.ndim in (2, 3)):
        return value
    return None


def _map_sources[T](column: pd.Series, function: Callable[[_ImageSource], T]) -> Iterator[T]:
    for row, value in column.items():
        source = _get_source(value)
        if source is None:
            raise DataValueError(
                f"Row {row} has no image in column {column.name!r}. Add one or delete the row."
            )
        try:
            yield function(source)
        except Exception as error:  # Pillow's decoders raise many types on corrupt data.
            location = source if isinstance(source, Path) else f"row {row} of {column.name!r}"
            cause = "Pillow does not read its format" if "cannot identify" in str(error) else error
            raise DataValueError(
                f"Cannot read the image in {location}: {cause}. Save it as PNG or JPEG, or "
                "delete it."
            ) from None


def _map_images[T](column: pd.Series, function: Callable[[_OpenImage], T]) -> Iterator[T]:
    if not find_spec("PIL"):
        raise MissingDependencyError("Images need Pillow: pip install 'roc-scaling[images]'")

    def open_and_apply(source: _ImageSource) -> T:
        if isinstance(source, np.ndarray):
            return function(_move_channels_last(source))
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            return function(image)

    return _map_sources(column, open_and_apply)


def _move_channels_last(array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim == 3 and array.shape[0] <= 4 < array.shape[2]:
        array = np.moveaxis(array, 0, -1)
    return array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array


def _get_upright_shape(image: _OpenImage) -> tuple[int, int]:
    if isinstance(image, np.ndarray):
        return image.shape[0], image.shape[1]
    # On a PNG without EXIF data, getexif() would decode the whole image.
    is_rotated = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
    return image.size if is_rotated else (image.height, image.width)


def _get_high_depth_samples(image: _OpenImage) -> NDArray[Any] | None:
    """Return the samples of `image`, or None if they are 8-bit."""
    if isinstance(image, np.ndarray):
        return None if image.dtype == np.uint8 else image
    return np.asarray(image) if image.mode[0] in "IF" else None


def _compute_intensity_ranges(column: pd.Series) -> _IntensityRanges:
    """Compute ranges that all images share, which preserves their relative brightness."""

    def compute_extremes(image: _OpenImage) -> tuple[bool, float, float] | None:
        if (samples := _get_high_depth_samples(image)) is None:
            return None
        if not np.isfinite(samples).all():
            raise ValueError("it has NaN or infinite pixels")
        return samples.dtype.kind == "f", float(samples.min()), float(samples.max())

    extremes: _IntensityRanges = {}
    for is_float, low, high in filter(None, _map_images(column, compute_extremes)):
        previous_low, previous_high = extremes.get(is_float, (low, high))
        extremes[is_float] = min(low, previous_low), max(high, previous_high)
    ranges = {}
    for is_float, (low, high) in extremes.items():
        white = next((level for level in _WHITE_LEVELS if level / 8 < high <= level), high)
        ranges[is_float] = (low, high) if low < 0 else (0, white)
    return ranges


def _decode_pixels(
    image: _OpenImage, height: int, width: int, ranges: _IntensityRanges
) -> NDArray[np.uint8]:
    if not isinstance(image, np.ndarray):
        image.draft(None, (2 * max(height, width),) * 2)  # Decodes a large JPEG at a lower scale.
        ImageOps.exif_transpose(image, in_place=True)
    if (samples := _get_high_depth_samples(image)) is not None:
        black, white = ranges[samples.dtype.kind == "f"]
        scaled = (samples.astype(float) - black) * (255 / (white - black or 1))
        image = np.rint(scaled).astype(np.uint8)
    pillow_image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    if pillow_image.has_transparency_data:
        pillow_image = _remove_transparency(pillow_image.convert("RGBA"))
    return np.asarray(pillow_image.convert("RGB").resize((width, height)))


def _remove_transparency(image: Image.Image) -> Image.Image:
    """Composite an RGBA `image` on white, or on black if its content is itself white."""
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if np.asarray(on_white).min() < 240 or not np.asarray(image)[..., 3].any():
        return on_white
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)


def _hash_source(source: _ImageSource) -> int:
    if isinstance(source, np.ndarray):
        source = f"{source.shape}{source.dtype}".encode() + source.tobytes()
    content = source.read_bytes() if isinstance(source, Path) else source
    return int.from_bytes(hashlib.sha256(content).digest()[:8])
