"""The data source of each curve, grid or task, and the fold that holds that source out."""

import json
import zlib
from functools import cache
from pathlib import Path

from scaling.laws.inference.prior import Prior

FOLD_COUNT = 5
FOLD_PRIORS_PATH = Path(__file__).parent / "left_out.json"

# One data set under several names: tasks, grids and studies, and LCDB's OpenML ids.
_ALIASES = {
    "adult": ["179", "1119", "1590"],
    "arxiv": ["abstracts"],
    "covertype": [],
    "electricity": ["151"],
    "friedman": ["901"],
    "gadre": [],
    "towns": ["places"],
}


def get_source(name: str) -> str:
    """Return the source of a grid, task, study or curve, such as `151|SVC` or `IC|bird_5|ViT`."""
    parts = name.split("|")
    data_name = parts[1].partition("_")[0] if len(parts) > 2 else parts[0]
    matches = (key for key, aliases in _ALIASES.items() if key in data_name or data_name in aliases)
    return next(matches, data_name)


def get_fold(name: str) -> int:
    return zlib.crc32(get_source(name).encode()) % FOLD_COUNT


def load_held_out_prior(name: str) -> Prior:
    """Return the prior that was learnt without the source of `name`."""
    return _load_fold_priors()[get_fold(name)]


@cache
def _load_fold_priors() -> list[Prior]:
    return [Prior(**values) for values in json.loads(FOLD_PRIORS_PATH.read_text("utf-8"))]
