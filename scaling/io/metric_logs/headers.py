"""The role of a column, as far as its header shows."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from scaling.core.errors import InputError
from scaling.core.text import normalize_name
from scaling.io.metric_logs.log import MetricDefinition, MetricParser

_SEPARATOR = r"[\s_/.:-]+"
_HELD_OUT = "val|valid|validation|test|eval|dev|holdout|cv|oof"
# MLflow appends the name of the data's variable, such as `X_test` or `test_df`.
_SPLIT = re.compile(
    rf"(?:^|{_SEPARATOR})(?:[xy]_|df_)?(train|training|{_HELD_OUT})(?:_(?:df|x))?(?={_SEPARATOR}|$)"
)
_AGGREGATION = re.compile(
    rf"^(best|final|mean|avg){_SEPARATOR}"
    rf"|({_SEPARATOR}(score(-\d+)?|rate|mean|max|min|best|last|epoch|step|unknown_dataset))+$"
)
_SECTION = re.compile(r"^(metrics|summary|params|config|tags)[./]")
_DUPLICATE_SUFFIX = re.compile(r" \(column \d+\)$")
_PERCENT_SUFFIX = re.compile(r"[ _]*([(\[](in )?%[)\]]|(?<=[ _])(%|pct|percent))$")
_ABBREVIATIONS = {"acc": "accuracy", "err": "error", "r_squared": "r2", "r^2": "r2"}


def _compile_suffix(names: str) -> re.Pattern[str]:
    return re.compile(rf"(^|_)({names})(_(macro|micro|weighted|top_?\d+)|_?@?\d+)?$")


_LOSS = _compile_suffix(
    "loss|logloss|nll|cross_?entropy|perplexity|ppl|bpb|bpc|r?mse|rmsle|mae|mape"
    "|(squared|absolute|percentage)_error"
)
_ERROR_RATE = _compile_suffix("error|err|fpr|fnr|wer|cer|brier|ece")
_SUCCESS_RATE = _compile_suffix(
    "accuracy|acc|auc|auroc|auprc|aupr|ap|map|f1|precision|recall|sensitivity|specificity|tpr|tnr"
    r"|m?iou|dice|top_?\d+|exact_match|bleu|rouge_?l?|ndcg|mrr|r2|mcc|kappa"
)
_SIZE_UNITS = "size|sizes|samples|examples|rows|images|tokens|instances"
SIZE = re.compile(
    rf"(n|num|number_of)_(train|training)|((n|num|number_of)_)?((train|training)(_set|_data)?_"
    rf"|(data|dataset|sample|subset)_)?({_SIZE_UNITS})"
)
PARAMETERS = re.compile(r"((n|num|total|model)_)?(parameters|params)|param(eter)?_count")
REPEAT = re.compile("seed|fold|repeat|repetition|rep|replicate|trial|run")
_SEED = re.compile(r"(.*_)?seed|random_state")
STATE = re.compile("state|status")
STDERR = re.compile(r"(?:(.+)_)?(?:stderr|std_err|std_error|standard_error|sem|se)")
MODEL = re.compile(
    r"(model|arch|architecture|backbone|learner|estimator|classifier|algorithm|method|dataset|task"
    r"|curve)(_(name|type|id))?"
)
HYPERPARAMETER = re.compile(
    r"(.*_)?(lr|learning_rate|dropout|weight_decay|momentum|batch_size|depth|width|layers"
    r"|hidden(_size|_dim)?|n_estimators|optimizer|alpha|gamma|lambda|l1|l2|c)"
)
IDENTIFIER = re.compile(r"(.*_)?(id|name|dir|path)")
PROGRESS = re.compile(r"(.*_)?(step|epoch)")
METADATA = re.compile(
    r"(.*_)?(time|timestamp|runtime|duration|seconds|date|created|updated|host|hostname|device|user"
    r"|notes|commit|uri|url|std|sd|ci|best_(epoch|step|iteration))(_at|_s)?"
    r"|(run|job|experiment)_?id|sweep|source_(type|name)|(mlflow|wandb|system|default)_.*"
)


@dataclass(frozen=True)
class Header:
    """The parts of a column name, here for `metrics.val/AUROC.max (%)`.

    Attributes:
        section: The tracker's prefix: "metrics".
        key: The normalised name: "val_auroc_max".
        split: The data on which the value was measured: "val".
        metric_names: The readings as a metric's name, longest first: "auroc.max", "auroc".
        in_percent: Whether the name declares percentages: True.
        is_logged: Whether it has a split as its namespace, as the values that a trainer logs do.
    """

    section: str
    key: str
    split: str
    metric_names: tuple[str, ...]
    in_percent: bool
    is_logged: bool

    @property
    def is_setting(self) -> bool:
        return self.section in ("params", "config")

    @property
    def is_training(self) -> bool:
        return self.split.startswith("train")

    def matches(self, *roles: re.Pattern[str]) -> bool:
        """Return whether the name is that of any of `roles`, such as SIZE."""
        return any(role.fullmatch(self.key) for role in roles)


@dataclass(frozen=True)
class Measure[M: MetricDefinition]:
    """What a column measures, on whichever split. `higher_is_better` is None if unknown."""

    name: str
    metric: M | None
    higher_is_better: bool | None
    is_loss: bool = False


@lru_cache(maxsize=4096)
def parse_header(column_name: str) -> Header:
    """Split `column_name` into its parts."""
    text = _DUPLICATE_SUFFIX.sub("", normalize_name(column_name))
    text, percent_count = _PERCENT_SUFFIX.subn("", text)
    section = _SECTION.match(text)
    text = _SECTION.sub("", text)
    split = _SPLIT.search(text)
    without_split = _SPLIT.sub("", text).strip(" _/.:-")
    base_name = _AGGREGATION.sub("", without_split)
    return Header(
        section=section[1] if section else "",
        key=_join_words(text),
        split=split[1] if split else "",
        metric_names=(without_split, base_name, _join_words(base_name)),
        in_percent=percent_count > 0,
        is_logged=bool(split and text.startswith(f"{split[1]}/")),
    )


@lru_cache(maxsize=4096)
def identify_measure[M: MetricDefinition](
    column_name: str, parse_metric: MetricParser[M]
) -> Measure[M]:
    """Return what the column `column_name` measures. Equal measures are the same metric."""
    header = parse_header(column_name)
    for name in header.metric_names:
        with suppress(InputError):
            metric = parse_metric(name)
            return Measure("", metric, metric.higher_is_better)
    name = _ABBREVIATIONS.get(header.metric_names[-1], header.metric_names[-1])
    if header.matches(STDERR):
        return Measure(name, None, None)
    if _LOSS.search(name):
        return Measure(name, None, higher_is_better=False, is_loss=True)
    if _ERROR_RATE.search(name):
        return Measure(name, None, higher_is_better=False)
    return Measure(name, None, True if _SUCCESS_RATE.search(name) else None)


def is_metric_column(column: pd.Series, parse_metric: MetricParser[MetricDefinition]) -> bool:
    """Return whether `column` is named as a metric and is not a setting, such as a loss's name."""
    header = parse_header(str(column.name))
    measure = identify_measure(str(column.name), parse_metric)
    if measure.higher_is_better is None or header.is_setting or header.matches(METADATA):
        return False
    cells = column.dropna().astype("str")
    is_bit_width = header.key == "precision" and cells.str.match(r"(16|32|64)(\.0|-.*)?$").all()
    return bool(cells.str.match(r"\W*\d").any() and not is_bit_width)


def is_repeat_column(column: pd.Series) -> bool:
    """Return whether `column` numbers the repeats, as `run_0` does and `resnet` does not."""
    header = parse_header(str(column.name))
    if header.matches(_SEED):
        return True
    stems = column.astype("str").str.strip("0123456789.").dropna().unique()
    if len(stems) != 1:
        return False
    return header.matches(REPEAT) or parse_header(stems[0]).matches(REPEAT)


def _join_words(text: str) -> str:
    return re.sub(_SEPARATOR, "_", text).strip("_")
