-- +goose Up
CREATE TABLE IF NOT EXISTS `rowlatch_limits` (
	limit_key VARBINARY(512) NOT NULL,
	rate BIGINT NOT NULL DEFAULT 0,
	burst BIGINT NOT NULL DEFAULT 0,
	period_ns BIGINT NOT NULL DEFAULT 1,
	used BIGINT NOT NULL DEFAULT 0,
	progress BIGINT NOT NULL DEFAULT 0,
	taken BIGINT NOT NULL DEFAULT 0,
	decided_at BIGINT NOT NULL DEFAULT 0,
	expires_at BIGINT NOT NULL,
	PRIMARY KEY (limit_key),
	KEY rowlatch_limits_expires_at (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- +goose Down
DROP TABLE IF EXISTS `rowlatch_limits`;
