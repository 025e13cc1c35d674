// Package river tests that a job for the queue river commits with a transaction that rowlatch began.
package river
