package conn

import (
	"context"
	"fmt"

	"github.com/rowlatch/rowlatch/internal/stmt"
)

const (
	// smallPacket is under any server's limit that is met in practice, so a smaller statement asks nothing.
	smallPacket = 256 << 10
	// driverPacket is go-sql-driver's own limit. A value that has more than its share of that is sent apart.
	driverPacket = 64 << 20
)

// checkPacket refuses a statement that is larger than the server takes. The server
// would hang up halfway through it, which leaves its outcome unknown and costs the transaction.
func (h *Handle) checkPacket(ctx context.Context, q stmt.Query) error {
	if h.dialect.PacketLimit == "" {
		return nil
	}
	together, apart := len(q.SQL), 0
	for _, arg := range q.Args {
		var size int
		switch arg := arg.(type) {
		case string:
			size = len(arg)
		case []byte:
			size = len(arg)
		}
		if size >= driverPacket/(len(q.Args)+1) {
			apart = max(apart, size)
		} else {
			together += size
		}
	}
	size := max(together, apart)
	if size < smallPacket {
		return nil
	}
	var limit int
	if _, err := h.Unhooked().Aside().Read(ctx, stmt.Text("SELECT "+h.dialect.PacketLimit), Into(&limit)); err != nil || size <= limit {
		return err
	}
	return fmt.Errorf("the statement has %d bytes, and the server's max_allowed_packet is %d", size, limit)
}
