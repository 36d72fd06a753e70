"""One job from start to end: what is left of it goes to the workers, and then the file is written."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from reidrt.arrays import Array
from reidrt.bulk.journal import open_journal
from reidrt.bulk.plan import Part, Plan, Reader
from reidrt.bulk.writers import blocks, writer_for
from reidrt.errors import ReIDError, warn
from reidrt.files import atomic_file, writing
from reidrt.model import ReIDModel
from reidrt.parity import Fingerprint
from reidrt.retrieval import Embedded, Progress, prefetch

_log = logging.getLogger(__name__)


class Workers(Protocol):
    fingerprint: Fingerprint

    def embed(self, reader: Reader, parts: Iterable[Part]) -> Iterator[tuple[int, Array, Embedded]]:
        """Yield each part's number, places and rows, in any order."""


class ThisMachine:
    def __init__(self, model: ReIDModel) -> None:
        self._model = model
        self.fingerprint = model.fingerprint()

    def embed(self, reader: Reader, parts: Iterable[Part]) -> Iterator[tuple[int, Array, Embedded]]:
        return prefetch((part.number, part.places, reader.embed(self._model, part.items)) for part in parts)


@dataclass(frozen=True)
class Outcome:
    """`resumed` rows were there from an earlier run."""

    rows: int
    invalid: int
    resumed: int
    embedding_dim: int


def run(
    plan: Plan, workers: Workers, target: Path, progress: Progress, check: Callable[[Path], object] = Path
) -> Outcome:
    """Embed the parts that the journal lacks, then write the output file, unless `check` raises at that moment."""
    write = writer_for(target)
    fingerprint = workers.fingerprint
    with writing(target), open_journal(target, plan.key, fingerprint) as journal:
        missing = {part.number for part in plan.parts() if not journal.has(part.number)}
        resumed = done = sum(len(part.places) for part in plan.parts() if part.number not in missing)
        if resumed:
            _log.info("Resuming after %d of %d rows.", resumed, plan.count)
        progress(done, plan.count)
        parts = (part for part in plan.parts() if not journal.has(part.number))
        for number, places, result in workers.embed(plan.reader, parts) if missing else ():
            if number in missing:
                for problem in result.problems:
                    warn(f"{problem}. It is marked invalid.")
                journal.put(number, places, result)
                missing.remove(number)
                done += len(places)
                progress(done, plan.count)
        if missing:
            raise ReIDError(f"The workers returned {done} of {plan.count} rows. Run the command again to resume.")
        invalid = sum(int((~journal.read(rows)["valid"]).sum()) for rows in blocks(plan.count))
        with atomic_file(target, journal.folder) as file:
            write(file, plan, journal, fingerprint)
            check(target)
    return Outcome(plan.count, invalid, resumed, fingerprint.embeddings.shape[1])
