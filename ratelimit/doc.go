// Package ratelimit has rate limits and cooldowns that hold across processes,
// kept in a table of your database and judged by its clock.
//
//	limiter, err := ratelimit.New(db, ratelimit.Config{})
//
//	api := ratelimit.Bucket(100, time.Minute, 20) // refills 100 a minute, holds at most 20
//
//	r, err := limiter.Allow(ctx, "user:42", api)
//	if err != nil {
//		return err
//	}
//	if !r.Allowed {
//		return fmt.Errorf("try again in %v", r.RetryAfter)
//	}
//
// Create the table first, with migrations.Up.
//
// # By task
//
//   - Smooth traffic to a rate: [Bucket].
//   - Allow so many in a period, or one and then a cooldown: [Window].
//   - Ask: [Limiter.Allow], [Limiter.AllowN], or [Limiter.Wait] to be paced.
//   - Look without using anything: [Limiter.Peek].
//   - Undo: [Limiter.Refund] when the work failed, or [Limiter.Reset].
//
// # What it costs
//
// Decisions that are waiting at the same moment share their statements and their
// commit. A key that is known to be exhausted is refused within the process, for up
// to 100 ms at a time, so a flood on it costs the database about ten reads a second
// besides its admissions.
// A key's row is deleted a few seconds after the key is full again.
package ratelimit
