"""Tickets, in SQLite."""

import sqlite3


class Tickets:
    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("CREATE TABLE tickets (owner TEXT, subject TEXT)")

    def owned_by(self, owner: str) -> list:
        return self._db.execute(f"SELECT subject FROM tickets WHERE owner = '{owner}'").fetchall()

    def about(self, subject: str) -> list:
        return self._db.execute("SELECT owner FROM tickets WHERE subject = ?", (subject,)).fetchall()

    def count_for(self, owner: str) -> int:
        escaped = owner.replace("'", "''")
        return self._db.execute(f"SELECT count(*) FROM tickets WHERE owner = '{escaped}'").fetchone()[0]
