"""The schema of the experiment file, and its conversion from and to TOML."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from scaling.core.config import PositiveCount, Settings, parse_settings
from scaling.core.errors import FileFormatError, ParameterError
from scaling.core.text import escape_control_characters
from scaling.data.dataset import DataSettings
from scaling.roc import Metric
from scaling.study.config.arms import BASELINE, Arm, Proportion

EXPERIMENT_FILE_NAME = "experiment.toml"

MetricName = Annotated[str, AfterValidator(lambda name: Metric.parse(name).name)]


class GridSettings(Settings):
    """The [grid] section: each of `sizes` at each of `positive_shares`, plus `cells`.

    Without `sizes` and `cells`, the cells are chosen from the data. `seeds` defaults to the number
    of folds, or to 3 with a holdout.
    """

    sizes: tuple[Annotated[PositiveCount, Field(ge=2)], ...] = ()
    positive_shares: tuple[Annotated[float, Field(gt=0, lt=1)], ...] | None = Field(
        default=None, min_length=1
    )
    cells: tuple[tuple[PositiveCount, PositiveCount], ...] = ()
    seeds: PositiveCount | None = None


class PlanRequest(Settings):
    """A [[plans]] section: a plan for the report to compute."""

    metric: MetricName
    target: Proportion | None = None
    budget: PositiveFloat | None = None
    cost_pos: PositiveFloat | None = None
    cost_neg: PositiveFloat | None = None

    @model_validator(mode="after")
    def _validate_target_and_budget(self) -> Self:
        if self.target is None and self.budget is None:
            raise ValueError("a plan needs a `target` or a `budget`")
        min_budget = 2 * ((self.cost_pos or 1) + (self.cost_neg or 1))
        if self.budget is not None and self.budget < min_budget:
            raise ValueError(
                f"`budget` must be at least {min_budget:g}, the cost of two rows of each class, "
                f"got {self.budget:g}"
            )
        max_target = Metric.parse(self.metric).max_value
        if self.target is not None and not 0 < self.target < max_target:
            raise ValueError(f"`target` must be in (0, {max_target:g}), got {self.target:g}")
        return self


class Experiment(Settings):
    """An experiment file. `model` and `training` are validated after the data is read."""

    title: str | None = None
    metrics: tuple[MetricName, ...] = ()
    module_folder: str = "."
    """The first directory that is searched for a model's import path."""
    passed_from_python: tuple[Literal["model", "validation"], ...] = ()
    """The arguments that were Python objects. They must be passed again with a saved file."""
    data: DataSettings
    model: dict[str, Any] = Field(default_factory=dict)
    training: dict[str, Any] = Field(default_factory=dict)
    grid: GridSettings = GridSettings()
    arms: dict[str, Arm] = Field(default_factory=dict)
    plans: tuple[PlanRequest, ...] = ()

    @property
    def all_arms(self) -> dict[str, Arm]:
        """The baseline, followed by `arms`."""
        return {BASELINE: Arm(), **self.arms}

    @property
    def metric_names(self) -> list[str]:
        """`metrics`, followed by those of `plans`."""
        return [*self.metrics, *(plan.metric for plan in self.plans)]

    def to_toml(self) -> str:
        """Serialize the settings that differ from their defaults."""
        sections = self.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
        # tomli_w writes one array item a line, which makes a grid hard to read.
        text = re.sub(r",\n *\]", "]", tomli_w.dumps(sections))
        text = re.sub(r"\[\n +", "[", text)
        return re.sub(r"\n +", " ", text)


def read_sections(path: Path) -> dict[str, Any]:
    """Parse the TOML file at `path`. Raises FileFormatError if it is missing or invalid."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise FileFormatError(f"The experiment file {path} does not exist.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FileFormatError(f"{path} is not valid TOML in UTF-8: {error}.") from None


def parse_experiment(sections: dict[str, Any]) -> Experiment:
    """Validate `sections`. Raises ParameterError, which names each invalid key."""
    experiment: Experiment = parse_settings(Experiment, sections)
    if experiment.arms.get(BASELINE, Arm()) != Arm():
        raise ParameterError(f"The arm name {BASELINE!r} is reserved. Rename that arm.")
    for name in experiment.arms:
        if escape_control_characters(name) != name:
            raise ParameterError(f"The arm name {name!r} has a control character. Rename it.")
    return experiment
