"""The grammar of metric names: `word`, `word@80%word` or `word@80-90%word`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from difflib import SequenceMatcher

from scaling.core.errors import ParameterError

COMPLEMENTARY_RATES = {"fnr": "tpr", "fpr": "tnr"}
"""Maps each error rate to the rate with which it sums to 1."""

_SYNONYMS = {"recall": "tpr", "sensitivity": "tpr", "specificity": "tnr", "ppv": "precision"}
_RATE_NAMES = ("TPR", "TNR", "FPR", "FNR", "recall", "sensitivity", "specificity", "precision")
_NUMBER = r"(\d+\.?\d*|\.\d+)"
_CONSTRAINED_NAME = re.compile(rf"([a-z_]+)@{_NUMBER}(?:%?-{_NUMBER})?%([a-z]+)")


@dataclass(frozen=True)
class ParsedName:
    """A metric name in lower case, with synonyms resolved.

    `recall@1%FPR` has `subject="tpr"`, `constraint="tnr"` and `level=0.99`. Only a name with a
    range has an `upper_level`.
    """

    subject: str
    constraint: str | None = None
    level: float = 0.0
    upper_level: float | None = None


def parse_metric_name(name: str) -> ParsedName:
    """Split `name` into its parts. Raises ParameterError if a percentage exceeds 100."""
    text = "".join(name.split()).lower()
    match = _CONSTRAINED_NAME.fullmatch(text)
    if not match:
        return ParsedName(normalize_word(text))
    subject = normalize_word(match[1])
    subject = _SYNONYMS.get(subject, subject)
    constraint = _SYNONYMS.get(match[4], match[4])
    levels = [Decimal(number) / 100 for number in match.group(2, 3) if number]
    if max(levels) > 1:
        raise ParameterError(f"The percentage in a metric must be from 0 to 100, got {name!r}.")
    if constraint in COMPLEMENTARY_RATES:
        constraint = COMPLEMENTARY_RATES[constraint]
        levels = [1 - level for level in reversed(levels)]
    return ParsedName(subject, constraint, *map(float, levels))


def normalize_word(word: str) -> str:
    """Lowercase `word` and remove its whitespace, underscores and hyphens."""
    return re.sub(r"[\s_-]", "", word.lower())


def format_percent(share: float) -> str:
    """Format `share` as an exact percentage without the sign: 0.999 gives "99.9"."""
    return f"{(Decimal(str(share)) * 100).normalize():f}"


def find_closest_word(word: str, candidates: Iterable[str]) -> str:
    """Return the entry of `candidates` that is most similar to `word`."""

    def compute_similarity(candidate: str) -> float:
        return SequenceMatcher(None, normalize_word(word), normalize_word(candidate)).ratio()

    return max(candidates, key=compute_similarity)


def suggest_constrained_name(name: str, subjects: Iterable[str]) -> str | None:
    """Rewrite a name such as `tpr_at_fpr_0.01` in the grammar, as `TPR@1%FPR`.

    `subjects` lists the words that may precede `@`, besides the rates. Returns None unless `name`
    has two words and a number.
    """
    words = [word for word in re.findall("[a-z]+", name.lower()) if word != "at"]
    numbers = re.findall(_NUMBER, name)
    if len(words) < 2 or not numbers:
        return None
    number = float(numbers[0])
    level = number if number < 1 and "%" not in name else round(number / 100, 12)
    subject = find_closest_word(words[-2], (*_RATE_NAMES, *subjects))
    constraint = find_closest_word(words[-1], _RATE_NAMES)
    return f"{subject}@{format_percent(level)}%{constraint}"
