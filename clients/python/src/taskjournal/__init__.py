"""Workers and producers for Task Journal, on a local journal or through its server."""

from . import types
from ._asyncio import AsyncJob, AsyncJournal
from ._errors import Canceled, Error, Refusal, SetupError, Unreachable
from ._job import Job
from ._journal import Journal

__all__ = [
    "AsyncJob", "AsyncJournal", "Canceled", "Error", "Job", "Journal", "Refusal", "SetupError",
    "Unreachable", "types",
]
