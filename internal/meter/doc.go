// Package meter keeps rate limits in the database, for packages ratelimit and compat/redis_rate.
//
// # Why it never admits too many
//
//  1. A key has one row, and units are taken only under that row's lock, on the evidence of the
//     locked version or of one that is equal to it. Where locks are local to a node, one of two such writes fails to commit.
//  2. The clock is read after that version was written, and a row's time never goes back. So no stretch of time refills a key twice.
//  3. The arithmetic is exact, and a key's part of a unit is kept with it.
//  4. A caller hears that it is admitted only after the commit.
//  5. A row is deleted only when its key is full again, which is what a missing row means.
//
// Whatever is answered without the lock, from a plain read or from memory, is a refusal or a peek.
//
// # The path of a call
//
// A key that is known to be exhausted is refused at once (exhausted.go). Other calls join a lane, whose
// batches share their statements (lanes.go). The rules are in level.go, and a transaction applies
// them (decide.go). PostgreSQL has a shortcut for the usual batch, and MySQL one for a key under a flood.
package meter
