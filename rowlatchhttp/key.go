package rowlatchhttp

import (
	"regexp"
	"strings"

	"github.com/rowlatch/rowlatch/idempotency"
)

const keyHeader = "Idempotency-Key"

// quotedKey is a structured field's string (RFC 9651), and any parameters, which mean nothing here.
var (
	quotedKey = regexp.MustCompile(`^"((?:[^"\\]|\\["\\])*)"(?:;.*)?$`)
	unescape  = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
)

// maxKeyField has room for the longest key with every byte escaped, and for parameters.
const maxKeyField = 4 * idempotency.MaxKey

// parseKey returns the key in the lines of the header, or else what is wrong with them.
func parseKey(lines []string) (key, fault string) {
	const tooLong = "The Idempotency-Key must be from 1 to 255 bytes long."
	if len(lines) == 0 {
		return "", "The request needs an Idempotency-Key header."
	}
	for _, line := range lines {
		if len(line) > maxKeyField {
			return "", tooLong
		}
		if line = strings.Trim(line, " \t"); strings.HasPrefix(line, `"`) {
			match := quotedKey.FindStringSubmatch(line)
			if match == nil {
				return "", "The Idempotency-Key begins with a quote, and is not one quoted string."
			}
			line = unescape.Replace(match[1])
		}
		switch {
		case line == "" || len(line) > idempotency.MaxKey:
			return "", tooLong
		case key != "" && line != key:
			return "", "The request has more than one Idempotency-Key."
		}
		key = line
	}
	return key, ""
}
