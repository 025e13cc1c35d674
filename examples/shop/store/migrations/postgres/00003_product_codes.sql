-- +goose Up
ALTER TABLE products ADD COLUMN sku VARCHAR(200);
ALTER TABLE products ADD COLUMN barcode VARCHAR(200);
CREATE UNIQUE INDEX products_sku ON products (sku);
CREATE UNIQUE INDEX products_barcode ON products (barcode);

-- +goose Down
DROP INDEX products_sku;
DROP INDEX products_barcode;
ALTER TABLE products DROP COLUMN sku;
ALTER TABLE products DROP COLUMN barcode;
