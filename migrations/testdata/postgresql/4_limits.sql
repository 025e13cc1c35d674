-- +goose Up
CREATE TABLE IF NOT EXISTS "rowlatch_limits" (
	limit_key BYTEA NOT NULL,
	rate BIGINT NOT NULL DEFAULT 0,
	burst BIGINT NOT NULL DEFAULT 0,
	period_ns BIGINT NOT NULL DEFAULT 1,
	used BIGINT NOT NULL DEFAULT 0,
	progress BIGINT NOT NULL DEFAULT 0,
	taken BIGINT NOT NULL DEFAULT 0,
	decided_at BIGINT NOT NULL DEFAULT 0,
	expires_at BIGINT NOT NULL,
	PRIMARY KEY (limit_key)
) WITH (fillfactor = 50);
CREATE INDEX IF NOT EXISTS rowlatch_limits_expires_at ON "rowlatch_limits" (expires_at);

-- +goose Down
DROP TABLE IF EXISTS "rowlatch_limits";
