package cache

import (
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sigurn/crc16"
)

const (
	slots = 16384
	// sidePrefix starts every side key: unstale:{TAG}:KEY.
	sidePrefix = "unstale:{"
)

var xmodem = crc16.MakeTable(crc16.CRC16_XMODEM)

// hashed is the part of a key that decides its Cluster slot.
func hashed(key string) string {
	if _, rest, opened := strings.Cut(key, "{"); opened {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			return tag
		}
	}
	return key
}

func slot(key string) uint16 { return crc16.Checksum([]byte(hashed(key)), xmodem) % slots }

// BySlot brings together the items that one command to a Cluster can take, and mixes the shards.
// Without a Cluster it returns them as they are.
func BySlot[S ~[]E, E any](c *Cache, items S, key func(E) string) S {
	if c.cluster == nil {
		return items
	}
	places := make([]uint64, len(items))
	for i, item := range items {
		places[i] = uint64(bits.Reverse16(slot(key(item))))<<32 | uint64(i)
	}
	slices.Sort(places)
	sorted := make(S, len(items))
	for i, place := range places {
		sorted[i] = items[uint32(place)]
	}
	return sorted
}

// slotTags holds, for each slot, the smallest number that hashes to it.
var slotTags = sync.OnceValue(func() *[slots]string {
	var tags [slots]string
	for n, found := 0, 0; found < slots; n++ {
		if tag := strconv.Itoa(n); tags[slot(tag)] == "" {
			tags[slot(tag)] = tag
			found++
		}
	}
	return &tags
})

// SideKey names the key, in the same slot, that holds the fence of a value which cannot hold its own.
func SideKey(key string) string { return sideKeys([]string{key})[0] }

func sideKeys(keys []string) []string {
	var arena strings.Builder // they share one allocation
	sides := make([]string, len(keys))
	for i, key := range keys {
		tag := hashed(key)
		start := arena.Len()
		if tag == "" || strings.Contains(tag, "}") {
			tag = slotTags()[slot(key)]
		}
		if i == 0 {
			arena.Grow(len(keys) * (len(sidePrefix) + len(tag) + len(key) + 4))
		}
		arena.WriteString(sidePrefix)
		arena.WriteString(tag)
		arena.WriteString("}:")
		arena.WriteString(key)
		sides[i] = arena.String()[start:]
	}
	return sides
}

// SideKeyOwners returns the key that each side key belongs to, and leaves out whatever is none.
func SideKeyOwners(sides []string) (keys []string) {
	for _, side := range sides {
		if _, key, found := strings.Cut(side, "}:"); found && SideKey(key) == side {
			keys = append(keys, key)
		}
	}
	return keys
}
