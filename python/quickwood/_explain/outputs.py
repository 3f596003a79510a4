"""What results share that have a number for each class or output of a model."""

from dataclasses import dataclass

from quickwood._base.estimator import Estimator
from quickwood._explain.spelling import counted, shorten, spell


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ByOutput:
    """A result whose arrays end in an axis of classes or outputs, unless there is only one."""

    output_names: list[object] | None
    """The classes, outputs, or pairs of output and class that the last axis counts."""
    explains: str
    """What the numbers are parts or means of, such as "prediction" or "probability"."""
    _has_classes: bool

    def _position_of(self, output: object) -> int:
        names = self.output_names or []
        if output not in names:
            raise ValueError(f"output must be one of {[None, *names]}, not {output!r}.")
        return names.index(output)

    def _main_output(self) -> int | None:
        """Return the output that stands for all, if one does: the second of two classes."""
        count = len(self.output_names or [None])
        return count - 1 if count <= 1 + self._has_classes else None

    def _output_noun(self) -> str:
        return "class" if self._has_classes else "output"

    def _output_label(self, position: int) -> str:
        assert self.output_names is not None
        return shorten(spell(self.output_names[position]), 30)

    def _subject(self, position: int | None) -> str:
        """Return words such as "probability of class setosa"."""
        if self.output_names is None or position is None:
            return self.explains
        return f"{self.explains} of {self._output_noun()} {self._output_label(position)}"

    def _describe(self, *parts: str) -> str:
        """Return a short repr."""
        if self.output_names is not None:
            parts = (*parts, counted(len(self.output_names), self._output_noun()))
        return f"<{type(self).__name__} of the {self.explains}: {', '.join(parts)}>"


def output_names(model: Estimator) -> list[object] | None:
    """Return a name for each number that the trees predict, or None if they predict just one."""
    if (classes := model._classes()) is None:
        n_outputs = model._fitted().n_outputs
        return None if n_outputs == 1 else list(range(n_outputs))
    if len(classes) == 1:
        return list(classes[0].tolist())
    return [(at, label) for at, part in enumerate(classes) for label in part.tolist()]
