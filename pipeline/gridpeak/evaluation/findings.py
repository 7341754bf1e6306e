"""What a command or an estimator found: all that the plots and the report draw on."""

from dataclasses import dataclass
from typing import Any, Protocol

from gridpeak.model.model import Model
from gridpeak_algorithms.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    model: Model
    summary: dict[str, Any]  # the content of summary.json
    compared: tuple[Model, ...]  # all the models of a comparison


class Estimator(Protocol):
    model_: Model


def model_of(found: Findings | Estimator) -> Model:
    if isinstance(found, Findings):
        return found.model
    if not hasattr(found, "model_"):
        raise InputError(
            f"this {type(found).__name__} has no model; give a Result, or fit the estimator first"
        )
    return found.model_
