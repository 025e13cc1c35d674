// Package cron tests rowlatch under the scheduler robfig/cron.
package cron
