-- +goose Up
CREATE TABLE IF NOT EXISTS outbox (
    id      BIGINT AUTO_INCREMENT PRIMARY KEY,
    payload TEXT NOT NULL,
    due_at  DATETIME(6) NOT NULL,
    version BIGINT NOT NULL DEFAULT 1,
    INDEX outbox_due (due_at, id)
) CHARACTER SET utf8mb4;

-- +goose Down
DROP TABLE outbox;
