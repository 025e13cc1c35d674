-- +goose Up
-- This must be able to run again after a crash, and MySQL has no ADD COLUMN IF NOT EXISTS.
SET @add_codes = IF(
    EXISTS (SELECT 1 FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'products' AND column_name = 'sku'),
    'DO 0',
    'ALTER TABLE products
        ADD COLUMN sku VARCHAR(200) COLLATE utf8mb4_bin, ADD UNIQUE INDEX products_sku (sku),
        ADD COLUMN barcode VARCHAR(200) COLLATE utf8mb4_bin, ADD UNIQUE INDEX products_barcode (barcode)');
PREPARE add_codes FROM @add_codes;
EXECUTE add_codes;
DEALLOCATE PREPARE add_codes;

-- +goose Down
ALTER TABLE products DROP COLUMN sku, DROP COLUMN barcode;
