package dialect

import (
	"regexp"
	"strings"
)

// vtgate has few error numbers of its own, so these go by its messages. A tablet's code comes before any text of a user's.
var (
	tabletCode  = regexp.MustCompile(`^(?:target: \S+ )?vttablet: rpc error: code = (\w+) `)
	notInSchema = regexp.MustCompile(`^table \S+ not found|^VT09015`)
)

func gatewayText(err error, number int) string {
	if c := CodeOf(err); c.MySQL == 0 || number != 0 && c.MySQL != number {
		return ""
	}
	return field(serverError(err), "Message")
}

// IsCrossShard reports whether vtgate has rolled a transaction back because it reached a second shard.
func IsCrossShard(err error) bool {
	return strings.Contains(gatewayText(err, 1317), "multi-db transaction attempted")
}

// IsUnroutable reports whether vtgate has sent a statement nowhere, because it cannot plan it or its table is not in the VSchema.
func IsUnroutable(err error) bool {
	return strings.HasPrefix(gatewayText(err, 1235), "VT12001") || notInSchema.MatchString(gatewayText(err, 1105))
}

// IsTabletLost reports whether a tablet has given a statement up, or failed within itself, perhaps after the commit.
// Such an error can have the number of an ordinary one.
func IsTabletLost(err error) bool {
	code := tabletCode.FindStringSubmatch(gatewayText(err, 0))
	return code != nil && (code[1] == "Canceled" || code[1] == "Internal") || strings.HasPrefix(gatewayText(err, 1815), "VT")
}

// IsGatewayRollback reports whether vtgate has ended the transaction in which a statement failed. It commits each later one by itself.
func IsGatewayRollback(err error) bool {
	text := gatewayText(err, 0)
	for line := range strings.Lines(text) { // one for each shard
		if code := tabletCode.FindStringSubmatch(line); code != nil && (code[1] == "Aborted" || code[1] == "ResourceExhausted") {
			return true
		}
	}
	return IsCrossShard(err) || strings.HasPrefix(text, "transaction rolled back") || strings.HasPrefix(text, "VT15001")
}

// withoutTablet returns the text of a server's error, less the statement and its values, which a tablet appends.
func withoutTablet(err error) string {
	text := err.Error()
	if !tabletCode.MatchString(gatewayText(err, 0)) {
		return text
	}
	text, _, _ = strings.Cut(text, " (errno "+CodeOf(err).String()+") (sqlstate ")
	return text
}
