// Package store keeps leases in the database: their rows, the protocol that changes
// them, and its SQL. It renews nothing and waits for no holder by itself. Package
// wait adds the waiting, package lease the renewing, and package byvalue uses it as it is.
//
// # Why it is safe
//
// A name has one row for each slot. A row is free once the server's clock has
// reached its expires_at, and each acquisition writes a new random holder.
//
//  1. A row is changed only under its row lock, on the evidence of the locked
//     version. So of a takeover and a renewal one comes first, and the other
//     sees a later expiry or another holder.
//  2. A clock reading may be old by the time it is used, but it is never older
//     than the request. An old reading makes a takeover fail, not succeed, and
//     an expiry is at least the TTL after the request left the client.
//  3. A guard share-locks the holder until its transaction ends, and a takeover
//     needs that lock exclusively. So a guarded write commits before the takeover
//     or is refused, whatever any clock says. A guard also refuses a snapshot
//     that does not show its grant, so its holder sees all such writes.
//  4. A token is max(last + 1, clock), with the clock read under the row lock.
//     A row is created with token 0, for which the floor stands in as the last. An
//     earlier reading will do if it is above the row's own token and that is
//     not 0, since no pruned row of the name can have had a higher one.
//  5. Acquisitions and renewals are durable before they are reported. A release
//     need not be: if a crash undoes it the lease runs out, and the log that
//     holds a later acquisition holds the release too.
//  6. A handover is a release and a takeover in one statement, under the locks of both.
//  7. The floor is a reserved row whose token only rises. A name is pruned whole, with
//     every row locked, free and not above a floor that has already been committed.
//     Its next row can be created only after that, and the floor is read no earlier
//     than that row is seen or created. So the reading is at least every token that the
//     name has had, whatever the clock says. The log has the floor before the
//     deletion, so no crash undoes the one and keeps the other. A change of slots gives
//     all rows the highest of their tokens, which is 0 or has passed the floor.
//
// Releases that know no floor may share the table. They never delete it, and for their
// sake a row stays until the clock has passed its token, unless the floor is ahead of the
// clock too. What they prune themselves, and their tokens for new rows, rest on the clock alone.
//
// Row locks are taken with SKIP LOCKED, so that one open guard or one frozen
// peer cannot hold up the rest of a batch. The line of waiters only ever
// refuses a free row, so safety does not depend on it.
package store
