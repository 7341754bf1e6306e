"""What a command found: all that the plots and the report draw on."""

from dataclasses import dataclass
from typing import Any

from gridpeak.model.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    model: Model
    summary: dict[str, Any]  # the content of summary.json
    compared: tuple[Model, ...]  # all the models of a comparison
