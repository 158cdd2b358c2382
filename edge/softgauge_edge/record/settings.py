"""The `[record]` table of the gateway's configuration."""

from typing import Annotated

from msgspec import Meta, Struct


class RecordSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    size_mb: Annotated[float, Meta(ge=0, le=10**6)] = 512
    """0 keeps no record."""
    tags: tuple[str, ...] = ()
    """Kept for later training, though no sensor reads them."""

    @property
    def size(self) -> int:
        return round(self.size_mb * 10**6)
