"""Deals a fixed set of instances to the islands of one folder, and lists their results.

Dealing goes through the folder and not the CIA, so that the work goes on while the CIA is away.
An instance is claimed before it is solved; storing its result releases the claim.
"""

import fcntl
import sqlite3
from collections.abc import Iterator

from yielory.islands.instances import FixedSet, Instance
from yielory.islands.result import Result
from yielory.islands.run_folder import RunFolder
from yielory.islands.spool import Spool

# How many finished instances one transaction skips, so that a resumed run starts at once.
_LOOKAHEAD = 512


class Ledger:
    def __init__(self, folder: RunFolder, instances: FixedSet) -> None:
        self.spool = Spool(folder.ledger)
        self.instances = instances
        self._folder = folder
        self._deck = repr(instances.positions)
        self._table = (folder.path / "islands" / "dealing.lock").open("ab")
        with self.spool.transaction() as database:
            try:
                fcntl.flock(self._table, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                pass
            else:  # nobody else is dealing: go through the whole set again
                database.execute("DELETE FROM deals")
                database.execute("DELETE FROM claims")
            fcntl.flock(self._table, fcntl.LOCK_SH)

    def deal(self, island: str, most: int, holds_some: bool = False) -> list[Instance]:
        """Claim up to `most` instances; none if all are finished or in living hands.

        Unless it `holds_some`, the island must have stored the results of all that it was dealt.
        """
        positions = self.instances.positions
        while True:
            with self.spool.transaction() as database:
                query = "SELECT coalesce(max(dealt), 0) FROM deals WHERE deck = ?"
                (dealt,) = database.execute(query, (self._deck,)).fetchone()
                if dealt >= len(positions):
                    return self._take_over(database, island, most, holds_some)
                hand = []
                for position in positions[dealt : dealt + most + _LOOKAHEAD]:
                    dealt += 1
                    instance = self.instances[position]
                    if self._claim(database, island, instance):
                        hand.append(instance)
                        if len(hand) == most:
                            break
                database.execute("REPLACE INTO deals VALUES (?, ?)", (self._deck, dealt))
            if hand:
                return hand

    def forget_unsolved(self) -> None:
        with self.spool.transaction() as database:
            database.execute("DELETE FROM results WHERE NOT solved")

    def results(self) -> Iterator[Result]:
        """All that the folder holds, including those of instances that are no longer in the set."""
        with self.spool.reading() as database:
            yield from map(
                Result._make, database.execute("SELECT * FROM results ORDER BY position")
            )

    def outcomes(self) -> Iterator[tuple[str, bool | None]]:
        """Each instance of the set, and whether it was solved; None if it is still to do."""
        query = "SELECT solved FROM results WHERE instance = ?"
        with self.spool.reading() as database:
            for name in map(self.instances.name, self.instances.positions):
                found = database.execute(query, (name,)).fetchone()
                yield name, found and bool(found[0])

    def dealt(self) -> tuple[int, int]:
        """How many instances of the set are finished, and how many are claimed, in this pass."""
        with self.spool.reading() as database:
            dealt, claimed = database.execute(
                "SELECT coalesce(max(dealt), 0), (SELECT count(*) FROM claims) "
                "FROM deals WHERE deck = ?",
                (self._deck,),
            ).fetchone()
        return max(0, dealt - claimed), claimed

    def close(self) -> None:
        self._table.close()
        self.spool.close()

    def _claim(self, database: sqlite3.Connection, island: str, instance: Instance) -> bool:
        query = "SELECT version, answer_file FROM results WHERE instance = ?"
        if found := database.execute(query, (instance.name,)).fetchone():
            if found[0] == instance.version and (self._folder.path / found[1]).exists():
                return False
            database.execute("DELETE FROM results WHERE instance = ?", (instance.name,))
        claim = (instance.name, instance.position, island)
        return database.execute("INSERT OR IGNORE INTO claims VALUES (?, ?, ?)", claim).rowcount > 0

    def _take_over(
        self, database: sqlite3.Connection, island: str, most: int, holds_some: bool
    ) -> list[Instance]:
        hand: list[Instance] = []
        for name, position, holder in database.execute("SELECT * FROM claims").fetchall():
            if position in self.instances.positions and (
                not holds_some if holder == island else not self._folder.is_seated(holder)
            ):
                database.execute("DELETE FROM claims WHERE instance = ?", (name,))
                if self._claim(database, island, instance := self.instances[position]):
                    hand.append(instance)
                if len(hand) == most:
                    break
        return hand
