//go:build linux

package servers

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

func TestPairLosesOnlyWhatFollowsSever(t *testing.T) {
	Need(t, Postgres)
	ctx := t.Context()
	pair, err := StartPair(ctx, false)
	must(t, err)
	t.Cleanup(func() { must(t, pair.Close()) })

	must(t, pair.Primary.query(ctx, `CREATE TABLE t AS SELECT 1 AS n`))
	must(t, pair.Sever(ctx))
	must(t, pair.Primary.query(ctx, `INSERT INTO t VALUES (10)`))
	must(t, pair.Promote(ctx))
	must(t, pair.AddStandby(ctx))
	must(t, pair.Primary.query(ctx, `INSERT INTO t VALUES (100)`))
	must(t, pair.Standby.await(ctx, "the first row and the last", `SELECT sum(n) = 101 FROM t`))
}

func TestGaleraReplicatesOnLoopback(t *testing.T) {
	NeedGalera(t)
	ctx := t.Context()
	cluster, err := StartGalera(ctx, map[string]string{"wsrep_sync_wait": "7"})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Close()) })

	must(t, cluster.Nodes[0].query(ctx, `CREATE TABLE t (n INT PRIMARY KEY)`))
	for i, node := range cluster.Nodes {
		must(t, node.query(ctx, `INSERT INTO t VALUES (`+strconv.Itoa(i+1)+`)`))
	}
	var sum int
	must(t, cluster.Nodes[0].query(ctx, `SELECT sum(n) FROM t`, &sum))
	if sum != 6 {
		t.Errorf("the first node sums the rows to %d, expected 6", sum)
	}
	for _, node := range cluster.Nodes {
		out, err := exec.CommandContext(ctx, "lsof", "-a", "-nP", "-i", "-Fn", "-p", strconv.Itoa(node.process.cmd.Process.Pid)).Output()
		must(t, err)
		for line := range strings.Lines(string(out)) {
			if addr, ok := strings.CutPrefix(line, "n"); ok && !strings.HasPrefix(addr, loopback+":") {
				t.Errorf("a node has a socket at %s", addr)
			}
		}
	}
}
