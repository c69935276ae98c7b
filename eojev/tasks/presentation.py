"""How a task's pictures are put before the model, beyond their colours."""

from collections.abc import Iterator

from pydantic import BaseModel, ConfigDict

from eojev.core.differences import changes


class Presentation(BaseModel):
    model_config = ConfigDict(frozen=True)

    pairs: bool = False  # It compares two dates, so several dates are taken as consecutive pairs.
    captions: bool = True  # The state says which picture is which.
    outline: bool = False  # a red frame around each footprint
    crop: bool = False  # A footprint's chip is cut as EO-Jev's authors cut a building's.

    @property
    def goes_by_order(self) -> bool:
        """Whether only its place tells the model which picture is the earlier."""
        return self.pairs and not self.captions

    def differences(self, now: "Presentation") -> Iterator[str]:
        """In what the model is shown of one chip."""
        for key in ("captions", "outline", "crop"):
            yield from changes(f"the task's {key}", str(getattr(self, key)).lower(), str(getattr(now, key)).lower())
