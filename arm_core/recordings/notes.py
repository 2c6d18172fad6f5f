"""What was wrong with a recording, and what was done about it."""

from collections import Counter
from collections.abc import Iterator


class Notes:
    """Sentences for the user. One that is added again stands once, with its counts summed."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def add(self, sentence: str, count: int = 1) -> None:
        """Note `sentence` unless `count` is zero; the total takes the place of `{count}`."""
        if count:
            self._counts[sentence] += int(count)

    def __iter__(self) -> Iterator[str]:
        return (text.replace("{count}", str(count)) for text, count in self._counts.items())
