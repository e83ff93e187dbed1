"""Inspect a scikit-learn-style estimator, and set its seeds, threads and routing of weights."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
lazy import sklearn
lazy from sklearn.base import is_classifier
lazy from sklearn.utils import metadata_routing

from scaling.core.errors import ModelError

type SklearnConfig = dict[str, Any]
"""Arguments of `sklearn.set_config`."""

_SEED_PARAMETERS = ("random_state", "random_seed", "seed")
_THREAD_PARAMETERS = ("n_jobs", "thread_count", "num_threads", "num_thread", "nthread", "nthreads")
_WEIGHT_PARAMETER = "sample_weight"
_ROUTING_OPTION = "enable_metadata_routing"
_DISPLAY_OPTIONS = ("display", "print_changed_only")
# These wrappers forward the keywords of `fit` without metadata routing.
_FORWARDING_CLASSES = {"BaseSearchCV", "CalibratedClassifierCV"}


def get_sklearn_config() -> SklearnConfig:
    """Return the options that the caller changed with `sklearn.set_config`, except for display."""
    if "sklearn" not in sys.modules:
        return {}
    with ThreadPoolExecutor(1) as executor:  # The options are per thread.
        defaults = executor.submit(sklearn.get_config).result()
    return {
        name: value
        for name, value in sklearn.get_config().items()
        if value != defaults[name] and name not in _DISPLAY_OPTIONS
    }


def apply_sklearn_config(config: SklearnConfig) -> AbstractContextManager[Any]:
    """Return a context with `config` in force. An empty one does not import scikit-learn."""
    return sklearn.config_context(**config) if config else nullcontext()


def list_components(estimator: Any) -> list[Any]:
    """Return `estimator`, and each estimator and cross-validation splitter in its parameters."""
    return list(_walk_components(estimator, visited={}))


def selects_columns_by_name(estimator: Any) -> bool:
    """Return whether `estimator` has a `ColumnTransformer` that needs a DataFrame."""
    return any(
        callable(columns) or np.asarray(columns).dtype.kind in "UO"
        for component in list_components(estimator)
        for _, _, columns in getattr(component, "transformers", ())
        if not isinstance(columns, slice) and _inherits_from(component, {"ColumnTransformer"})
    )


def set_seed_and_threads(estimator: Any, seed: int) -> None:
    """Give each component `seed` unless the user set one, and limit it to one thread."""
    for component in list_components(estimator):
        if hasattr(component, "set_params"):
            if overrides := _choose_overrides(component, seed):
                component.set_params(**overrides)
        elif getattr(component, "shuffle", True) and getattr(component, "random_state", 0) is None:
            component.random_state = seed


def route_weights(estimator: Any, config: SklearnConfig) -> tuple[list[str], SklearnConfig]:
    """Arrange for sample weights to reach the model within `estimator`, which may be modified.

    Returns:
        The keywords of `estimator.fit` that take the weights, and `config` for that call.

    Raises:
        ModelError: The model cannot receive weights.
    """
    if not config.get(_ROUTING_OPTION) and (keywords := _find_weight_keywords(estimator)):
        return keywords, config
    config = config | {_ROUTING_OPTION: True}
    with apply_sklearn_config(config):
        _request_weights(estimator)
        _require_weight_routing(estimator)
    return [_WEIGHT_PARAMETER], config


def _walk_components(value: Any, visited: dict[int, Any]) -> Iterator[Any]:
    if id(value) in visited or inspect.isclass(value):
        return
    visited[id(value)] = value  # Keeps a temporary alive, so that its id is not reused.
    if hasattr(value, "get_params") or hasattr(value, "get_n_splits"):
        yield value
    if hasattr(value, "get_params"):
        value = value.get_params()
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _walk_components(item, visited)


def _choose_overrides(component: Any, seed: int) -> dict[str, Any]:
    """Return the parameters that seed `component` and limit it to one thread."""
    constructor = type(component).__init__
    # CatBoost's `get_params` has only the parameters that were passed to its constructor.
    signature = inspect.signature(constructor).parameters
    parameters = {name: None for name in signature if signature[name].default is None}
    parameters |= component.get_params()
    overrides: dict[str, Any] = {}
    seed_names = [name for name in _SEED_PARAMETERS if name in parameters]
    if seed_names and all(parameters[name] is None for name in seed_names):
        overrides[seed_names[0]] = seed
    # None means one thread in scikit-learn, and every core in the boosting libraries.
    is_sklearn = getattr(constructor, "__module__", "").startswith("sklearn.")
    single_thread_values = (None, 1) if is_sklearn else (1,)
    for name in _THREAD_PARAMETERS:
        if parameters.get(name, 1) not in single_thread_values:
            overrides[name] = 1
    if parameters.get("allow_writing_files", False) is None:
        overrides["allow_writing_files"] = False
    return overrides


def _find_weight_keywords(estimator: Any) -> list[str]:
    """Return the keywords by which `fit` passes on weights, or [] if that requires routing."""
    if hasattr(estimator, "steps"):
        name, last_step = estimator.steps[-1]
        return [f"{name}__{keyword}" for keyword in _find_weight_keywords(last_step)]
    parameters = inspect.signature(estimator.fit).parameters
    own_keywords = [_WEIGHT_PARAMETER] if _WEIGHT_PARAMETER in parameters else []
    wrapped = _get_wrapped_estimator(estimator)
    if wrapped is not None and _inherits_from(estimator, _FORWARDING_CLASSES):
        wrapped_keywords = _find_weight_keywords(wrapped)
        return sorted({*own_keywords, *wrapped_keywords}) if wrapped_keywords else []
    if own_keywords:
        return own_keywords
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        raise _build_weight_error(estimator)
    is_router = wrapped is not None and type(estimator).fit.__module__.startswith("sklearn.")
    return [] if is_router else [_WEIGHT_PARAMETER]


def _request_weights(estimator: Any) -> None:
    """Request weights for fitting classifiers and for nothing else, unless the user has chosen."""
    for component in list_components(estimator):
        routing = metadata_routing.get_routing_for_object(component)
        for method in ("fit", "score"):
            requests = getattr(getattr(routing, method, None), "requests", {})
            if requests.get(_WEIGHT_PARAMETER, False) is None:
                is_requested = method == "fit" and is_classifier(component)
                getattr(component, f"set_{method}_request")(sample_weight=is_requested)


def _require_weight_routing(estimator: Any) -> None:
    """Raise ModelError unless metadata routing takes weights from `estimator.fit` to the model."""
    routing = metadata_routing.get_routing_for_object(estimator)
    if not isinstance(routing, metadata_routing.MetadataRouter):
        if _WEIGHT_PARAMETER not in inspect.signature(estimator.fit).parameters:
            raise _build_weight_error(estimator)
        return
    if (wrapped := _get_wrapped_estimator(estimator)) is not None:
        _require_weight_routing(wrapped)
    try:
        metadata_routing.process_routing(estimator, "fit", sample_weight=np.ones(1))
    except (TypeError, ValueError) as error:
        raise _build_weight_error(estimator) from error


def _get_wrapped_estimator(estimator: Any) -> Any:
    """Return the last step of a pipeline or the `estimator` of a wrapper, or else None."""
    if hasattr(estimator, "steps"):
        return estimator.steps[-1][1]
    wrapped = getattr(estimator, "estimator", None)
    return wrapped if hasattr(wrapped, "fit") else None


def _inherits_from(estimator: Any, class_names: set[str]) -> bool:
    """Compare classes by name, so that scikit-learn need not be installed."""
    return any(ancestor.__name__ in class_names for ancestor in type(estimator).__mro__)


def _build_weight_error(estimator: Any) -> ModelError:
    return ModelError(
        f"{type(estimator).__name__}.fit cannot pass {_WEIGHT_PARAMETER} to the model. Remove "
        "`weights` from the arm, or choose another model."
    )
