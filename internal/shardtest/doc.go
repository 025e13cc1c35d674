// Package shardtest tests every mechanism on a Vitess keyspace of two shards, under Vitess's default settings.
// It runs under "scripts/test vitess".
package shardtest
