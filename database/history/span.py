"""`Span`: what an account's history shows between two records."""

from dataclasses import dataclass

from sqlalchemy import Connection

from database.history import entries, records, stretches
from database.history.records import Record
from database.history.tables import IS_OPEN, RECORDS
from schemas.activity import Movement
from schemas.rules.history.reconciling import Step
from schemas.rules.history.returns import Point, Stretch, Transfer
from schemas.times import UtcTime


@dataclass(frozen=True)
class Span:
    """After `first`, and up to and including `last`. `Timeline.span` makes one."""

    connection: Connection
    account: int
    first: Record
    last: Record
    stored_until: UtcTime
    """The time of the last stored record in it."""
    unrecorded: Step | None
    """What leads from that record to `last`, if `last` is not stored."""

    def stretch(self) -> Stretch:
        """`first` must have an equity."""
        stretch = stretches.between(self.connection, self.account, self.first, self.stored_until)
        if self.unrecorded is not None:
            # The stretch ends at its last equity, and stored records without one may show transfers after that.
            stretch.follow([self.last.point], self._transfers_after(stretch.last_at))
        return stretch

    def equity_records(self) -> tuple[list[Point], list[Transfer]]:
        """Every point, with both ends, and the transfers that those after the first show."""
        points = [
            self.first.point,
            *stretches.all_points(self.connection, self.account, self.first.at, self.stored_until),
        ]
        if self.unrecorded is not None:
            points.append(self.last.point)
        return points, self.transfers()

    def points(self) -> list[Point]:
        """At most 60 that have an equity, with both ends."""
        points = [
            self.first.point,
            *stretches.points_between(self.connection, self.account, self.first.at, self.last.at),
        ]
        if self.last != self.first:
            points.append(self.last.point)
        return [point for point in points if point.equity is not None]

    def movements(self) -> list[Movement]:
        """Oldest first."""
        return [each.movement for each in self._movements_after(self.first.at)]

    def transfers(self) -> list[Transfer]:
        """The movements that are neither gain nor loss."""
        return self._transfers_after(self.first.at)

    def open_records(self) -> list[Record]:
        """Those that have something unexplained, or an expiry that no fill lists."""
        between = RECORDS.c.at > self.first.at, RECORDS.c.at <= self.stored_until
        found = records.all_where(self.connection, self.account, *between, IS_OPEN)
        if self.unrecorded is not None and (self.last.is_unexplained or self.last.unlisted_expiry):
            found.append(self.last)
        return found

    def unexplained(self) -> list[Point]:
        """The records in which something changed for no known reason."""
        return [record.point for record in self.open_records() if record.is_unexplained]

    def _transfers_after(self, moment: UtcTime) -> list[Transfer]:
        return [each for each in self._movements_after(moment) if each.movement.transferred != 0]

    def _movements_after(self, moment: UtcTime) -> list[Transfer]:
        shown = entries.movements_shown(self.connection, self.account, moment, self.stored_until)
        if self.unrecorded is not None:
            shown += [Transfer(self.last.at, movement) for movement in self.unrecorded.movements]
        return shown
