"""The stored form of a stream: a container, a schema, and a migration from each released version."""

from unsmear._snapshot.schema import read, write

__all__ = ["read", "write"]
