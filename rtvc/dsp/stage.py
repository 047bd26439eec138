"""The interface of every streaming stage."""

from abc import ABC, abstractmethod
from typing import Self


class Stage[Input, Output](ABC):
    """A stateful stream processor over stateless kernels. Its output does not depend on the block division."""

    latency_seconds: float = 0.0  # the delay that it adds to the signal; negative if it predicts

    @abstractmethod
    def process(self, block: Input, /) -> Output:
        """Consume the next block of the stream and return the output that it completes."""

    def reset(self) -> None:  # noqa: B027 (a stateless stage has nothing to reset)
        """Return to the state before the first block."""

    def copy_adaptive_state(self, other: Self) -> None:  # noqa: B027
        """Adopt the long-term estimates, such as the noise floor, that `other` has made on the same input."""
