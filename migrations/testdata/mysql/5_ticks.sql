-- +goose Up
CREATE TABLE IF NOT EXISTS `rowlatch_ticks` (
	name VARBINARY(1024) NOT NULL,
	tick BIGINT NOT NULL,
	finished_at BIGINT NOT NULL,
	PRIMARY KEY (name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- +goose Down
DROP TABLE IF EXISTS `rowlatch_ticks`;
