package site

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/rowlatch/rowlatch"
)

// Describe asks each server for its version, and for the settings that decide what it flushes.
func (s Site) Describe(ctx context.Context) (string, error) {
	query := `SELECT format('PostgreSQL %s (fsync=%s, synchronous_commit=%s)',
		current_setting('server_version'), current_setting('fsync'), current_setting('synchronous_commit'))`
	if s.Dialect == rowlatch.MySQL {
		query = `SELECT CONCAT('MySQL ', @@version,
			' (innodb_flush_log_at_trx_commit=', @@innodb_flush_log_at_trx_commit, ', log_bin=', @@log_bin, ', sync_binlog=', @@sync_binlog, ')')`
	}
	admin, err := s.Admin()
	if err != nil {
		return "", err
	}
	defer admin.Close()
	parts := make([]string, 1)
	if err := admin.QueryRowContext(ctx, query).Scan(&parts[0]); err != nil {
		return "", err
	}
	if s.Redis != "" {
		client := redis.NewClient(&redis.Options{Addr: s.Redis})
		defer client.Close()
		info := client.InfoMap(ctx)
		if err := info.Err(); err != nil {
			return "", fmt.Errorf("ask Redis for its version: %w", err)
		}
		parts = append(parts, fmt.Sprintf("Redis %s (aof_enabled=%s)",
			info.Item("Server", "redis_version"), info.Item("Persistence", "aof_enabled")))
	}
	if s.Etcd != "" {
		client, err := s.EtcdClient()
		if err != nil {
			return "", err
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second) // the client would wait for ever
		defer cancel()
		status, err := client.Status(ctx, s.Etcd)
		if err != nil {
			return "", fmt.Errorf("ask etcd for its version: %w", err)
		}
		parts = append(parts, "etcd "+status.Version)
	}
	return strings.Join(parts, ", "), nil
}

// ErrNoBinaryLog means that MySQL does less for each commit than it does for its users.
var ErrNoBinaryLog = errors.New("MySQL must have its binary log on, as it has under scripts/bench serve")

// RequireBinaryLog fails on a MySQL that does not write its binary log.
func (s Site) RequireBinaryLog(ctx context.Context, admin *sql.DB) error {
	if s.Dialect != rowlatch.MySQL {
		return nil
	}
	var on bool
	if err := admin.QueryRowContext(ctx, "SELECT @@log_bin AND @@sql_log_bin").Scan(&on); err != nil || on {
		return err
	}
	return ErrNoBinaryLog
}

// Machine describes the processor, the memory and the system.
func Machine(ctx context.Context) (string, error) {
	processors, cpuErr := cpu.InfoWithContext(ctx)
	memory, memErr := mem.VirtualMemoryWithContext(ctx)
	if err := errors.Join(cpuErr, memErr); err != nil {
		return "", err
	}
	return fmt.Sprintf("%d CPUs (%s), %.0f GiB, %s/%s", runtime.NumCPU(), processors[0].ModelName,
		float64(memory.Total)/(1<<30), runtime.GOOS, runtime.GOARCH), nil
}

// FlushTime measures an append and fsync in dir. It refuses a folder that is kept in memory.
func FlushTime(ctx context.Context, dir string) (time.Duration, error) {
	usage, err := disk.UsageWithContext(ctx, dir)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", dir, err)
	}
	if usage.Fstype == "tmpfs" || usage.Fstype == "ramfs" {
		return 0, fmt.Errorf("%s is on %s, where fsync costs nothing; choose a folder on a disk", dir, usage.Fstype)
	}
	file, err := os.CreateTemp(dir, "rowlatch-fsync-")
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	page := make([]byte, 8<<10)
	return medianTime(func() error {
		_, err := file.Write(page)
		return errors.Join(err, file.Sync())
	})
}
