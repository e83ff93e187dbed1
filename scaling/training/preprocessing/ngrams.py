"""Hashed n-grams of text, vectorised over thousands of rows in NumPy."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from scipy import sparse

from scaling.core.types import IndexArray

NgramUnit = Literal["characters", "words"]

BUCKET_BITS = 20
MAX_NGRAM_LENGTH: dict[NgramUnit, int] = {"characters": 4, "words": 2}

_HASH_MULTIPLIER = 0x9E3779B1
_CHUNK_BYTES = 1 << 17
# Maps spaces and punctuation to zero. Every byte outside ASCII counts as a letter.
_LETTER_BY_BYTE = np.array(
    [byte if byte > 127 or chr(byte).isalnum() else 0 for byte in range(256)], np.uint8
)


class TokenBags(NamedTuple):
    """A multiset of bucket indices per row: row `i` has `tokens[offsets[i]:offsets[i + 1]]`."""

    tokens: NDArray[np.int32]
    offsets: NDArray[np.int32]

    @classmethod
    def from_sizes(cls, tokens: NDArray[np.int32], sizes: NDArray[np.integer]) -> Self:
        """Split `tokens` into consecutive bags of `sizes`."""
        return cls(tokens, np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32))

    def take(self, rows: NDArray[np.integer]) -> Self:
        """Select the bags of `rows`."""
        starts = self.offsets[rows]
        sizes = self.offsets[rows + 1] - starts
        return self.from_sizes(self.tokens[_expand_ranges(starts, sizes)], sizes)

    def to_matrix(self) -> sparse.csr_array:
        """Return a matrix [row_count, bucket_count] with 1/√(bag size) for each occurrence."""
        sizes = np.diff(self.offsets)
        values = np.repeat(np.maximum(sizes, 1).astype(np.float32) ** -0.5, sizes)
        shape = (len(sizes), 1 << BUCKET_BITS)
        return sparse.csr_array((values, self.tokens, self.offsets), shape=shape)


def choose_ngram_unit(texts: pa.ChunkedArray) -> NgramUnit:
    """Return "words" for prose, and "characters" for names, codes and scripts without spaces."""
    space_count = pc.sum(pc.count_substring(texts, " "), min_count=0).as_py()
    byte_count = pc.sum(pc.binary_length(texts), min_count=0).as_py()
    return "words" if space_count >= max(5 * len(texts), byte_count / 25) else "characters"


def hash_ngrams(texts: pa.ChunkedArray, unit: NgramUnit, salt: int = 0) -> TokenBags:
    """Hash the lower-cased n-grams of each of `texts`, up to `MAX_NGRAM_LENGTH[unit]` units long.

    Different values of `salt` send the same n-gram to different buckets, one value per column.
    """
    texts = pc.fill_null(texts.cast(pa.large_string()), "")
    byte_ends = np.cumsum(pc.binary_length(texts).to_numpy() + 2)
    chunk_bounds = np.flatnonzero(np.diff(byte_ends // _CHUNK_BYTES, prepend=-1, append=-1))
    split_texts = _WordSplitter() if unit == "words" else _split_characters
    token_chunks, size_chunks = [], []
    for start, stop in pairwise(chunk_bounds):
        units = split_texts(_lowercase_and_pad(texts[start:stop].combine_chunks()))
        tokens, sizes = _hash_unit_sequences(units, MAX_NGRAM_LENGTH[unit], salt)
        token_chunks.append(tokens)
        size_chunks.append(sizes)
    return TokenBags.from_sizes(np.concatenate(token_chunks), np.concatenate(size_chunks))


def merge_bags(columns: Sequence[TokenBags]) -> TokenBags:
    """Concatenate each row's bags from all `columns`."""
    if len(columns) == 1:
        return columns[0]
    column_sizes = [np.diff(column.offsets) for column in columns]
    token_count = sum(len(column.tokens) for column in columns)
    merged = TokenBags.from_sizes(np.empty(token_count, np.int32), np.sum(column_sizes, axis=0))
    starts = merged.offsets[:-1].copy()
    for column, sizes in zip(columns, column_sizes, strict=True):
        merged.tokens[_expand_ranges(starts, sizes)] = column.tokens
        starts += sizes
    return merged


def _expand_ranges(starts: NDArray[np.int32], sizes: NDArray[np.int32]) -> NDArray[np.int32]:
    """Concatenate `range(start, start + size)` for each pair of `starts` and `sizes`."""
    shifts = np.repeat(starts - (np.cumsum(sizes, dtype=np.int32) - sizes), sizes)
    return np.asarray(shifts + np.arange(len(shifts), dtype=np.int32))


class _UnitSequences(NamedTuple):
    """Code points or word hashes: row `i` has `values[offsets[i]:offsets[i + 1]]`."""

    values: NDArray[np.uint32]
    offsets: IndexArray


def _lowercase_and_pad(texts: pa.Array) -> pa.Array:
    """Add a space at each end, which marks the ends in n-grams and separates adjacent rows."""
    space = pa.scalar(" ", texts.type)
    separator = pa.scalar("", texts.type)
    is_ascii = pc.all(pc.string_is_ascii(texts)).as_py()
    lowercase = pc.ascii_lower(texts) if is_ascii else pc.utf8_lower(texts)
    return pc.binary_join_element_wise(space, lowercase, space, separator)


def _view_buffers(texts: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return the UTF-8 bytes of a `large_string` array, and each row's offset in them."""
    _, offset_buffer, data_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(texts) + 1)
    return np.frombuffer(data_buffer, np.uint8, offsets[-1]), offsets


def _split_characters(texts: pa.Array) -> _UnitSequences:
    data, _ = _view_buffers(texts)
    code_points = np.frombuffer(data.tobytes().decode().encode("utf-32-le"), np.uint32)
    return _UnitSequences(code_points, np.cumsum(np.append(0, pc.utf8_length(texts).to_numpy())))


class _WordSplitter:
    """Hashes each word as a polynomial in its bytes, from one prefix sum over all rows."""

    def __init__(self) -> None:
        self._powers = np.empty(0, np.uint32)
        self._inverse_powers = np.empty(0, np.uint32)

    def __call__(self, texts: pa.Array) -> _UnitSequences:
        data, offsets = _view_buffers(texts)
        if len(data) > len(self._powers):
            self._powers = _compute_powers(_HASH_MULTIPLIER, 2 * len(data))
            self._inverse_powers = _compute_powers(
                pow(_HASH_MULTIPLIER, -1, 1 << 32), 2 * len(data)
            )
        letters = _LETTER_BY_BYTE.take(data)
        is_letter = letters > 0
        boundaries = np.flatnonzero(is_letter[1:] != is_letter[:-1])
        before_starts = boundaries[::2]
        ends = boundaries[1::2]
        sums = np.cumsum(letters * self._powers[: len(letters)], dtype=np.uint32)
        word_hashes = (sums[ends] - sums[before_starts]) * self._inverse_powers[before_starts]
        return _UnitSequences(word_hashes, np.searchsorted(before_starts, offsets))


def _compute_powers(base: int, count: int) -> NDArray[np.uint32]:
    """Return `base` to the powers 1 to `count`, modulo 2³²."""
    return np.cumprod(np.full(count, base, np.uint32), dtype=np.uint32)


def _hash_unit_sequences(
    units: _UnitSequences, max_length: int, salt: int
) -> tuple[NDArray[np.int32], IndexArray]:
    """Return the buckets of all n-grams of at most `max_length` units, and their count per row."""
    row_lengths = np.diff(units.offsets)
    values = np.append(_mix_bits(units.values), np.zeros(max_length, np.uint32))
    unit_count = len(units.values)
    hashes = np.empty((unit_count, max_length), np.uint32)
    is_in_row = np.ones((unit_count, max_length), bool)
    rolling_hashes = np.zeros(unit_count, np.uint32)
    for shift in range(max_length):
        rolling_hashes = rolling_hashes * _HASH_MULTIPLIER + values[shift : shift + unit_count]
        hashes[:, shift] = rolling_hashes
        if shift:
            is_in_row[units.offsets[1:][row_lengths >= shift] - shift, shift:] = False
    ngram_counts = np.maximum(row_lengths[:, None] - np.arange(max_length), 0).sum(axis=1)
    return _map_to_buckets(hashes[is_in_row], salt), ngram_counts


def _mix_bits(values: NDArray[np.uint32]) -> NDArray[np.uint32]:
    products: NDArray[np.uint32] = values * np.uint32(0x85EBCA6B)
    return products ^ (products >> np.uint32(15))


def _map_to_buckets(hashes: NDArray[np.uint32], salt: int) -> NDArray[np.int32]:
    salted = hashes + np.uint32(salt * _HASH_MULTIPLIER % (1 << 32))
    return (salted * np.uint32(0xC2B2AE35) >> np.uint32(32 - BUCKET_BITS)).view(np.int32)
