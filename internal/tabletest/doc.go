// Package tabletest has no code. Its tests run every mechanism on tables as people have them:
// with odd types, triggers, rules, views, partitions, policies and engines, made by hand and at random.
package tabletest
