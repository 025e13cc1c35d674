// Package compat tests rowlatch against go-redsync/redsync, bsm/redislock and
// go-redis/redis_rate on a real Redis: that the packages under compat behave as they
// do, and that a rolling deploy away from the first two keeps its locks exclusive.
package compat
