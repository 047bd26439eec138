"""Log-F0 statistics of a speaker."""

from dataclasses import dataclass

from rtvc.core.invariants import require


@dataclass(frozen=True)
class LogF0Statistics:
    """The mean and standard deviation of log2(F0 / Hz), over `seconds` of voiced speech."""

    mean: float
    standard_deviation: float
    seconds: float

    def __post_init__(self) -> None:
        require(
            5 <= self.mean <= 11 and 0 <= self.standard_deviation <= 3 and self.seconds > 0,
            "plausible log-F0 statistics",
        )
