package contender

import (
	"context"
	"database/sql"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/rowlatch/rowlatch/bench/internal/site"
)

// takeUnits takes one unit of each item from a hash, or of none. go-redis sends only its digest.
var takeUnits = redis.NewScript(`
for _, sku in ipairs(ARGV) do
	if tonumber(redis.call('HGET', KEYS[1], sku)) < 1 then return 0 end
end
for _, sku in ipairs(ARGV) do
	redis.call('HINCRBY', KEYS[1], sku, '-1')
end
return 1`)

// luaCheckout decrements the stock in Redis, and then inserts the order. That is not atomic.
func luaCheckout(ctx context.Context, in *Instance) (Checkout, error) {
	client, hash := in.redis(), []string{in.site.StockKey}
	shop, err := in.shop(ctx)
	return func(ctx context.Context, order Order) error {
		skus := make([]any, len(order.Items))
		for i, item := range order.Items {
			skus[i] = item.ID
		}
		taken, err := takeUnits.Run(ctx, client, hash, skus...).Bool()
		if err != nil {
			return err
		}
		if !taken {
			return ErrSoldOut
		}
		return shop.record(ctx, order)
	}, err
}

// stockInRedis copies the stock of [site.Products] to Redis, where it stays until in is closed.
func stockInRedis(ctx context.Context, in *Instance, admin *sql.DB) (Stock, error) {
	initial, err := site.Stock(ctx, admin, site.Products)
	if err != nil {
		return nil, err
	}
	var fields []string
	for sku, n := range initial {
		fields = append(fields, strconv.FormatInt(sku, 10), strconv.FormatInt(n, 10))
	}
	client, hash := in.redis(), in.site.StockKey
	in.onClose(func() error { return client.Del(context.WithoutCancel(ctx), hash).Err() })
	return func(ctx context.Context) (site.Units, error) { return readHash(ctx, client, hash) }, client.HSet(ctx, hash, fields).Err()
}

func readHash(ctx context.Context, client *redis.Client, hash string) (site.Units, error) {
	fields, err := client.HGetAll(ctx, hash).Result()
	if err != nil {
		return nil, err
	}
	units := make(site.Units, len(fields))
	for field, value := range fields {
		sku, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return nil, err
		}
		if units[sku], err = strconv.ParseInt(value, 10, 64); err != nil {
			return nil, err
		}
	}
	return units, nil
}
