"""Opens the equalizer that a command uses, here or on a server."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import unsmear
from unsmear import Config
from unsmear.capture.backend import Backend


@contextmanager
def open_backend(config: Config, model: bytes | None, server: str | None, outputs: Sequence[str]) -> Iterator[Backend]:
    """A new equalizer, or one that starts from a saved model. Nothing is left on a server."""
    if server is None:
        yield unsmear.Equalizer.restore(model, fresh=True, adapt=config.adapt) if model else unsmear.Equalizer(config)
        return
    import unsmear_client
    from unsmear_client.core import TEMPORARY_SECONDS

    settings: dict[str, Any] = dict(config)
    if model:
        with unsmear_client.Sessions(server) as sessions:
            restored = sessions.restore(model, fresh=True, adapt=config.adapt, expire_after=TEMPORARY_SECONDS)
        settings = {"session_id": restored.id}
    with unsmear_client.connect(server, temporary=True, outputs=outputs, **settings) as session:
        yield session
