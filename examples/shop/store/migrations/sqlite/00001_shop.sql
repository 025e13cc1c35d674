-- +goose Up
CREATE TABLE products (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    name        VARCHAR(200) NOT NULL,
    price_cents BIGINT NOT NULL,
    stock       BIGINT NOT NULL,
    deleted_at  DATETIME,
    version     BIGINT NOT NULL DEFAULT 1
);

CREATE TABLE coupons (
    code           VARCHAR(40) NOT NULL PRIMARY KEY,
    discount_cents BIGINT NOT NULL,
    status         VARCHAR(16) NOT NULL,
    version        BIGINT NOT NULL DEFAULT 1
);

CREATE TABLE orders (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    customer    VARCHAR(200) NOT NULL,
    status      VARCHAR(16) NOT NULL,
    coupon      VARCHAR(40),
    total_cents BIGINT NOT NULL,
    expires_at  DATETIME NOT NULL,
    version     BIGINT NOT NULL DEFAULT 1,
    FOREIGN KEY (coupon) REFERENCES coupons (code)
);

CREATE INDEX orders_due ON orders (status, expires_at);

CREATE TABLE order_items (
    order_id    BIGINT NOT NULL,
    product_id  BIGINT NOT NULL,
    quantity    BIGINT NOT NULL,
    price_cents BIGINT NOT NULL,
    PRIMARY KEY (order_id, product_id),
    FOREIGN KEY (order_id) REFERENCES orders (id),
    FOREIGN KEY (product_id) REFERENCES products (id)
);

-- +goose Down
DROP TABLE order_items;
DROP TABLE orders;
DROP TABLE coupons;
DROP TABLE products;
