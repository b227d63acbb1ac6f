package cache

import (
	"strconv"
	"strings"
)

// ParseBroadcast returns the keys in a message from Channel, or false if every key must be dropped:
// the message is Everything, or cannot be read.
func ParseBroadcast(message string) (keys []string, ok bool) {
	for message != "" {
		digits, rest, found := strings.Cut(message, ":")
		size, err := strconv.Atoi(digits)
		if !found || err != nil || size < 0 || size > len(rest) {
			return nil, false
		}
		keys, message = append(keys, rest[:size]), rest[size:]
	}
	return keys, true
}
