-- +goose Up
CREATE TABLE IF NOT EXISTS "rowlatch_ticks" (
	name BYTEA NOT NULL,
	tick BIGINT NOT NULL,
	finished_at BIGINT NOT NULL,
	PRIMARY KEY (name)
);

-- +goose Down
DROP TABLE IF EXISTS "rowlatch_ticks";
