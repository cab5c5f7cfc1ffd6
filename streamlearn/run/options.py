"""What the user asks of a run, apart from where its records come from and go."""

from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from streamlearn.errors import StreamlearnError, WrongCall
from streamlearn.limits import MAX_FEATURES, WINDOW
from streamlearn.records.options import Reading

if TYPE_CHECKING:
    from streamlearn.checkpoint.run import SavedOptions

DEFAULT_LATE_MAX = 100_000

_FIXED_OPTIONS = ("textbook", "hidden", "seed", "max_features")
"""A model that is carried on cannot change these."""
_PERCEPTRON_OPTIONS = (*_FIXED_OPTIONS, "margin", "line")
_LATE_OPTIONS = ("late_max", "late_age", "expired_label")


@dataclass(frozen=True)
class ModelOptions:
    """The options that shape the model and its monitor. A checkpoint resumes only with the same."""

    reading: Reading = field(default_factory=Reading)
    textbook: bool = False
    line: bool = False
    margin: float = 0.0
    hidden: int = 0
    seed: int = 0
    max_features: int = MAX_FEATURES
    model: str | None = None
    window: int = WINDOW
    late_labels: bool = False
    late_max: int | None = None
    late_age: float | None = None
    expired_label: str | None = None

    def __post_init__(self) -> None:
        if self.model and (given := self._given(_PERCEPTRON_OPTIONS)):
            raise WrongCall(f"{flag(given[0])} shapes our perceptron, which --model replaces.")
        if self.textbook and self.margin:
            raise WrongCall("--margin changes the rule, so it cannot go with --textbook.")
        if self.late_labels and self.reading.id is None:
            raise WrongCall("--late-labels needs --id FIELD, to match each label with its record.")
        if self.late_labels and self.reading.default_label is not None:
            raise WrongCall(
                "--default-label would label each record at once, so it cannot go with "
                "--late-labels. --expired-label labels those whose label never comes."
            )

    def check_late_options(self) -> None:
        """For options that a user gives. Saved ones may hold limits that nobody stated."""
        if not self.late_labels and (given := self._given(_LATE_OPTIONS)):
            raise WrongCall(f"{flag(given[0])} has no effect without --late-labels.")
        if self.expired_label is not None and self.late_age is None and self.late_max is None:
            raise WrongCall(
                "--expired-label needs to know when no label can come any more. Give --late-age "
                "SECONDS, or --late-max RECORDS, above the longest delay of a label."
            )

    def _given(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if getattr(self, name) != getattr(ModelOptions, name)]

    def flat(self) -> dict[str, Any]:
        """Each option by its name, in one spelling."""
        flat = asdict(self)
        flat |= flat.pop("reading") | {"line": self.line and not self.textbook}
        return {k: tuple(sorted(set(v))) if isinstance(v, tuple) else v for k, v in flat.items()}

    @classmethod
    def restored(cls, saved: "SavedOptions") -> Self:
        flat = {name: getattr(saved, name) for name in saved.__struct_fields__}
        return cls(Reading(**{name: flat.pop(name) for name in vars(Reading())}), **flat)

    def conflicts(self, saved: "ModelOptions") -> str:
        """How the saved options differ from these, in words; empty if they don't."""
        ours, theirs = self.flat(), saved.flat()
        # The bounds on waiting records only affect what happens next.
        return "; ".join(
            f"{_spelled(name, theirs[name])}, but this run is {_spelled(name, ours[name])}"
            for name in ours
            if ours[name] != theirs[name] and name not in ("late_max", "late_age")
        )

    def continuing(self, saved: "ModelOptions", source: object) -> Self:
        """These options for a saved model, whose shape they inherit and must not contradict."""
        inherited = [n for n in _PERCEPTRON_OPTIONS if not self.model and not self._given((n,))]
        model_options = replace(self, **{name: getattr(saved, name) for name in inherited})
        fixed = {name: getattr(saved, name) for name in (*_FIXED_OPTIONS, "model")}
        reading = replace(self.reading, positive=saved.reading.positive, text=saved.reading.text)
        if conflicts := model_options.conflicts(replace(model_options, reading=reading, **fixed)):
            raise StreamlearnError(f"{source} was made {conflicts}. Give the same options.")
        return model_options


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _spelled(name: str, value: object) -> str:
    if value is None or value is False or value == ():
        return f"without {flag(name)}"
    if value is True:
        return f"with {flag(name)}"
    values = value if isinstance(value, tuple) else [value]
    return "with " + " ".join(f"{flag(name)} {item!r}" for item in values)


@dataclass(frozen=True)
class RunOptions:
    """The options that may differ from one run to the next."""

    every: int | None = None
    compare: tuple[str, ...] = ()
    strict: bool = False
    threshold: float | None = None
    top: int = 0
    explain: int = 0
    epochs: int | None = None
    keep_going: bool = False
    learning: bool = True
    live: bool = False
    """Whether the input may go quiet, so that reports are also due by the clock."""


def one_by_one(model_options: ModelOptions, run_options: RunOptions) -> bool:
    """Whether records take a slow path, on which chunks must be small for a stop to be prompt."""
    costly = model_options.hidden > 256 or (
        run_options.every is not None and run_options.every < 100
    )
    return bool(
        model_options.model
        or model_options.late_labels
        or run_options.compare
        or run_options.explain
        or costly
    )
