-- +goose Up
-- Without AUTOINCREMENT, SQLite would give a new event the id of one that has been published.
CREATE TABLE outbox (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    payload TEXT NOT NULL,
    due_at  DATETIME NOT NULL,
    version BIGINT NOT NULL DEFAULT 1
);

CREATE INDEX outbox_due ON outbox (due_at, id);

-- +goose Down
DROP TABLE outbox;
