"""A call of a command as text that repeats it: for the shell, or in Python if it had a frame."""

import shlex
from dataclasses import dataclass, replace
from typing import Any

from gridpeak.methods import METHODS
from gridpeak.options import DECLARED, Options, arguments, repeated
from gridpeak.storage.redact import redact


@dataclass(frozen=True)
class Invocation:
    command: str
    options: Options
    model: str | None = None
    inputs: tuple[str, ...] | None = None  # None for a frame
    output: str | None = None  # None where the user named none

    def __str__(self) -> str:
        model, output = ([one] if one else [] for one in (self.model, self.output))
        if self.inputs is not None and output:
            options = map(redact, arguments(self.command, self.options))
            return shlex.join(["gridpeak", self.command, *model, *self.inputs, *output, *options])
        words = [repr(one) for one in model]
        if self.command != "recut":
            words.append(_python(self.inputs) if self.inputs is not None else "frame")
        words += map(repr, output)
        words += (f"{a}={_python(b)}" for a, b in repeated(self.command, self.options).items())
        return f"gridpeak.{self.command}({', '.join(words)})"

    def signed(self, summary: dict[str, Any], options: Options) -> dict[str, Any]:
        """The summary with this `command`, and one for each warning. `options` were in force."""
        warnings = [
            one | {"command": self._rerun(options, summary["algorithm"], one["fix"])}
            for one in summary["warnings"]
        ]
        return summary | {"warnings": warnings, "command": str(self)}

    def _rerun(self, options: Options, algorithm: str, changes: dict[str, Any]) -> str:
        """A `run` of the same input, into another folder, with some of these options changed."""
        changes = {a: tuple(b) if isinstance(b, list) else b for a, b in changes.items()}
        options = replace(replace(options, previous=None, algorithm=algorithm), **changes)
        method = METHODS[options.algorithm]
        usual: dict[str, Any] = {
            name: DECLARED[name].default
            for name in options.named("algorithm", "recut")
            if name not in method.options or (name in ("level", "init") and "k" in changes)
        }
        add = tuple(one for one in options.add if one in method.outputs)
        options = replace(options, **usual, add=add, given=frozenset())
        inputs = ("INPUT",) if self.command == "recut" else self.inputs
        return str(Invocation("run", options, None, inputs, self.output and f"{self.output}-next"))


def _python(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_python, value))}]"
    return repr(redact(value) if isinstance(value, str) else value)
