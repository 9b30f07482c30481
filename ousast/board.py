"""The tables of board.db, which holds a target's probes, crashes, cards, leads and decisions.

The `epoch` columns identify a build, together with the settings that can change the result of running an input.
"""

from ousast.storage import Database
from ousast.workspace import Target

REMEMBERED_PROBES = 100_000

MIGRATIONS = [
    """
    CREATE TABLE tried (
        epoch TEXT, input TEXT, harness TEXT, verdict TEXT, hits BLOB, PRIMARY KEY (epoch, input, harness)
    );
    CREATE TABLE probes (verdict TEXT, input TEXT, harness TEXT, detail TEXT, agent TEXT, card TEXT);
    CREATE INDEX probes_by_card ON probes (card);
    CREATE TABLE crashes (
        id TEXT PRIMARY KEY, status TEXT, reason TEXT, kind TEXT, access TEXT, function TEXT, file TEXT, line INT,
        frames TEXT, harness TEXT, origin TEXT, review TEXT, review_why TEXT, found_by TEXT, run TEXT,
        sanitizers TEXT, epoch TEXT
    );
    CREATE TABLE cards (
        id TEXT PRIMARY KEY, kind TEXT, function TEXT, file TEXT, harness TEXT, score REAL, brief TEXT,
        state TEXT DEFAULT 'open', attempts INT DEFAULT 0, holder TEXT, expires REAL DEFAULT 0, closing TEXT
    );
    CREATE INDEX cards_by_turn ON cards (state, attempts, score DESC);
    CREATE INDEX cards_by_lease ON cards (expires);
    CREATE TABLE notes (card TEXT, agent TEXT, text TEXT);
    CREATE INDEX notes_by_card ON notes (card)
    """,
    """
    ALTER TABLE cards ADD strategy TEXT NOT NULL DEFAULT 'frontier';
    ALTER TABLE cards ADD scope TEXT NOT NULL DEFAULT 'site';
    ALTER TABLE cards ADD line INT;
    ALTER TABLE cards ADD basis TEXT;
    ALTER TABLE cards ADD reached INT NOT NULL DEFAULT 0;
    ALTER TABLE cards ADD model TEXT;
    ALTER TABLE cards ADD strength REAL;
    UPDATE cards SET strategy = 'boundary', scope = 'broad' WHERE kind = 'review';
    UPDATE cards SET strategy = 'driver' WHERE kind = 'driver';
    DROP INDEX cards_by_turn;
    CREATE INDEX cards_by_turn ON cards (state, strategy, attempts, score DESC);
    CREATE INDEX crashes_by_function ON crashes (function, file);
    CREATE INDEX crashes_by_status ON crashes (status);
    CREATE TABLE routes (card TEXT, harness TEXT, why TEXT, PRIMARY KEY (card, harness));
    CREATE TABLE strategies (name TEXT PRIMARY KEY, sessions INT NOT NULL, finds INT NOT NULL DEFAULT 0);
    CREATE TABLE finds (crash TEXT PRIMARY KEY, strategy TEXT NOT NULL);
    CREATE TRIGGER count_find AFTER INSERT ON finds BEGIN
        UPDATE strategies SET finds = finds + 1 WHERE name = new.strategy;
    END;
    CREATE TRIGGER take_back_find AFTER DELETE ON crashes BEGIN
        UPDATE strategies SET finds = finds - 1 WHERE name = (SELECT strategy FROM finds WHERE crash = old.id);
        DELETE FROM finds WHERE crash = old.id;
    END
    """,
    """
    CREATE TABLE leads (
        id TEXT PRIMARY KEY, kind TEXT, cwe TEXT, severity TEXT, function TEXT, file TEXT, line INT, "offset" INT,
        evidence TEXT, origin TEXT, score REAL, code TEXT, basis TEXT, standing TEXT, why TEXT, citations TEXT,
        votes TEXT, found_by TEXT, run TEXT
    );
    CREATE INDEX leads_by_standing ON leads (standing);
    CREATE TABLE decisions (
        id TEXT, accepted INT, why TEXT, kind TEXT, cwe TEXT, file TEXT, function TEXT, code TEXT, "offset" INT,
        lapsed INT, PRIMARY KEY (id, code)
    )
    """,
    """
    ALTER TABLE crashes ADD signature TEXT;
    ALTER TABLE crashes ADD crashed_runs INT;
    ALTER TABLE crashes ADD runs INT;
    ALTER TABLE crashes ADD unreached INT NOT NULL DEFAULT 0;
    UPDATE crashes SET signature = id;
    CREATE INDEX crashes_by_signature ON crashes (signature);
    CREATE INDEX unreached_crashes ON crashes (id) WHERE unreached;
    CREATE INDEX unsteady_crashes ON crashes (id) WHERE runs;
    ALTER TABLE decisions ADD callees TEXT NOT NULL DEFAULT '';
    CREATE TABLE footprints (crash TEXT PRIMARY KEY, content BLOB);
    CREATE TRIGGER drop_footprint AFTER DELETE ON crashes BEGIN
        DELETE FROM footprints WHERE crash = old.id;
    END
    """,
]


def open_board(target: Target) -> Database:
    return Database(target.folder / "board.db", MIGRATIONS)


def forget_old_probes(board: Database) -> None:
    """Delete all but the newest records of probes, so they do not pile up. At worst, an old input is run again."""
    for table in ("tried", "probes"):
        oldest_kept = f"SELECT rowid FROM {table} ORDER BY rowid DESC LIMIT 1 OFFSET ?"
        board.rows(f"DELETE FROM {table} WHERE rowid < ({oldest_kept})", REMEMBERED_PROBES - 1)
