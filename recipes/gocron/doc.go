// Package gocron tests rowlatch under the scheduler go-co-op/gocron.
package gocron
