"""The store's schema. Version N is the first N migrations, so they are only ever appended."""

APPLICATION_ID = 0x504F5254

MIGRATIONS = [
    """
    CREATE TABLE calls (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        time REAL NOT NULL,
        server TEXT NOT NULL,
        name TEXT NOT NULL,
        kind TEXT NOT NULL,
        actor TEXT NOT NULL,
        state TEXT NOT NULL,
        verdict TEXT,
        seconds REAL,
        conversation TEXT,
        process INTEGER NOT NULL,
        private INTEGER NOT NULL,
        preview TEXT NOT NULL,
        details TEXT NOT NULL
    );
    CREATE INDEX calls_by_tool ON calls (server, name);
    CREATE INDEX calls_by_conversation ON calls (conversation) WHERE conversation IS NOT NULL;
    CREATE TABLE results (
        call INTEGER PRIMARY KEY REFERENCES calls ON DELETE CASCADE,
        result TEXT NOT NULL
    );
    CREATE VIRTUAL TABLE call_words USING fts5 (words, tokenize = 'trigram');
    CREATE TABLE named_calls (name TEXT PRIMARY KEY, call TEXT NOT NULL, details TEXT NOT NULL);

    CREATE TABLE tokens (
        token TEXT NOT NULL,
        server TEXT NOT NULL,
        tool TEXT NOT NULL,
        PRIMARY KEY (token, server, tool)
    ) WITHOUT ROWID;
    CREATE TABLE unread_results (
        ticket INTEGER PRIMARY KEY AUTOINCREMENT,
        call INTEGER NOT NULL UNIQUE REFERENCES calls ON DELETE CASCADE
    );

    CREATE TABLE ledger (
        seq INTEGER PRIMARY KEY,
        id TEXT NOT NULL,
        time REAL NOT NULL,
        kind TEXT NOT NULL,
        destination TEXT NOT NULL,
        what TEXT NOT NULL,
        outcome TEXT NOT NULL,
        by TEXT NOT NULL,
        flags TEXT NOT NULL,
        call TEXT,
        conversation TEXT,
        content TEXT NOT NULL
    );

    CREATE TABLE conversations (
        id TEXT PRIMARY KEY,
        title TEXT NOT NULL,
        model TEXT NOT NULL,
        started REAL NOT NULL,
        updated REAL NOT NULL
    );
    CREATE TABLE conversation_items (
        seq INTEGER PRIMARY KEY,
        conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
        kind TEXT NOT NULL,
        data TEXT NOT NULL
    );
    CREATE INDEX items_by_conversation ON conversation_items (conversation);

    CREATE TABLE forgotten (id TEXT PRIMARY KEY) WITHOUT ROWID;

    CREATE TABLE catalogs (server TEXT PRIMARY KEY, identity TEXT NOT NULL, catalog TEXT NOT NULL);
    CREATE TABLE evidence (
        identity TEXT NOT NULL,
        tool TEXT NOT NULL,
        path TEXT NOT NULL,
        host TEXT NOT NULL,
        PRIMARY KEY (identity, tool, path, host)
    ) WITHOUT ROWID
    """,
    """
    ALTER TABLE calls ADD COLUMN machine TEXT NOT NULL DEFAULT '';
    CREATE INDEX calls_not_private ON calls (server) WHERE NOT private;
    CREATE TABLE facts (
        kind TEXT NOT NULL,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (kind, key)
    ) WITHOUT ROWID;

    ALTER TABLE ledger ADD COLUMN pictures INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE ledger ADD COLUMN whole INTEGER NOT NULL DEFAULT 1;
    CREATE INDEX ledger_by_id ON ledger (id);
    CREATE INDEX ledger_by_call ON ledger (call) WHERE call IS NOT NULL;
    CREATE INDEX ledger_by_conversation ON ledger (conversation) WHERE conversation IS NOT NULL;
    UPDATE ledger SET whole = 0 WHERE content = '' AND outcome != 'stopped' OR kind = 'model'
        OR content = 'Host seen, contents unread.'
        OR what = '(forgotten)' OR kind = 'result' AND content LIKE '% characters in all)';
    -- Schema 1 only summed up a request to the model. Its conversation has what was new in it.
    WITH item AS (
        SELECT *, count(*) FILTER (WHERE kind = 'request') OVER (
            PARTITION BY conversation ORDER BY seq DESC
        ) AS step
        FROM (SELECT seq, conversation, kind FROM conversation_items)
    ), request AS (
        SELECT
            max(iif(item.kind = 'request', data ->> 'id', NULL)) AS id,
            group_concat(iif(item.kind = 'setup', data, data -> 'messages'), char(10) ORDER BY seq)
                AS sent
        FROM item JOIN conversation_items USING (seq)
        WHERE step > 0 GROUP BY item.conversation, step
    )
    UPDATE ledger SET whole = 1, content = concat_ws(char(10), content, sent)
        FROM request WHERE ledger.id = request.id AND content != '';
    CREATE INDEX ledger_cut ON ledger (seq)
        WHERE (NOT whole OR pictures) AND outcome IN ('left', 'may-leave');

    DROP TABLE call_words;
    CREATE VIRTUAL TABLE calls_index USING fts5 (
        text, content = '', detail = none, columnsize = 0, tokenize = 'trigram case_sensitive 1'
    );
    CREATE VIRTUAL TABLE ledger_index USING fts5 (
        text, content = '', detail = none, columnsize = 0, tokenize = 'trigram case_sensitive 1'
    );
    INSERT INTO calls_index (calls_index, rank) VALUES ('secure-delete', 1);
    INSERT INTO ledger_index (ledger_index, rank) VALUES ('secure-delete', 1);
    CREATE VIRTUAL TABLE calls_trigrams USING fts5vocab (calls_index, instance);
    CREATE VIRTUAL TABLE ledger_trigrams USING fts5vocab (ledger_index, instance);
    CREATE TABLE calls_unindexed (seq INTEGER PRIMARY KEY REFERENCES calls ON DELETE CASCADE);
    CREATE TABLE ledger_unindexed (seq INTEGER PRIMARY KEY);
    INSERT INTO calls_unindexed SELECT seq FROM calls;
    INSERT INTO ledger_unindexed SELECT seq FROM ledger;
    CREATE TRIGGER call_added AFTER INSERT ON calls
        BEGIN INSERT INTO calls_unindexed VALUES (new.seq); END;
    CREATE TRIGGER entry_added AFTER INSERT ON ledger
        BEGIN INSERT INTO ledger_unindexed VALUES (new.seq); END;

    DROP TABLE tokens;
    DROP TABLE unread_results;
    CREATE TABLE origins (
        id INTEGER PRIMARY KEY,
        server TEXT NOT NULL,
        tool TEXT NOT NULL,
        UNIQUE (server, tool)
    );
    CREATE TABLE origin_tokens (
        token TEXT NOT NULL,
        origin INTEGER NOT NULL,
        uses INTEGER NOT NULL,
        PRIMARY KEY (token, origin)
    ) WITHOUT ROWID;
    CREATE TABLE remembered (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        call TEXT NOT NULL,
        conversation TEXT,
        time REAL,
        origin INTEGER NOT NULL,
        tokens BLOB NOT NULL
    );
    CREATE INDEX remembered_by_call ON remembered (call);
    CREATE INDEX remembered_by_conversation ON remembered (conversation)
        WHERE conversation IS NOT NULL;
    CREATE INDEX remembered_by_origin ON remembered (origin);
    CREATE TABLE unread (
        call INTEGER PRIMARY KEY REFERENCES calls ON DELETE CASCADE,
        windows_read INTEGER NOT NULL DEFAULT 0
    );
    INSERT INTO unread (call) SELECT seq FROM calls WHERE private AND seconds IS NOT NULL;

    -- A process of schema 1 that has the file open can still store the calls that it has begun.
    CREATE VIEW call_words (rowid, words) AS SELECT 0, '' WHERE 0;
    CREATE TRIGGER words_added INSTEAD OF INSERT ON call_words BEGIN SELECT 0; END;
    CREATE VIEW unread_results (ticket, call) AS SELECT 0, 0 WHERE 0;
    CREATE TRIGGER result_added INSTEAD OF INSERT ON unread_results
        BEGIN INSERT INTO unread (call) VALUES (new.call); END
    """,
    """
    DROP VIEW call_words;
    DROP VIEW unread_results;

    -- The searched text is spelled differently now, so every row is indexed again.
    INSERT INTO calls_index (calls_index) VALUES ('delete-all');
    INSERT INTO ledger_index (ledger_index) VALUES ('delete-all');
    INSERT OR IGNORE INTO calls_unindexed SELECT seq FROM calls;
    INSERT OR IGNORE INTO ledger_unindexed SELECT seq FROM ledger
    """,
    """
    ALTER TABLE ledger ADD COLUMN masked TEXT NOT NULL DEFAULT '';
    UPDATE ledger SET masked = '?' WHERE instr(content, '[masked:');
    DROP INDEX ledger_cut;
    CREATE INDEX ledger_cut ON ledger (seq)
        WHERE (NOT whole OR pictures OR masked = '?') AND outcome IN ('left', 'may-leave');
    -- A loopback address may be a tunnel. Only a sealed model is known to keep what it gets.
    UPDATE ledger SET outcome = 'may-leave'
        WHERE outcome = 'local' AND kind NOT IN ('model', 'result');
    INSERT INTO ledger_index (ledger_index) VALUES ('delete-all');
    INSERT OR IGNORE INTO ledger_unindexed SELECT seq FROM ledger
    """,
]
