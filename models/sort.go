package models

import (
	"slices"
	"strings"
)

// CompareKeys is the order of SortKeys.
func CompareKeys(a, b string) int {
	if len(a) != len(b) {
		return len(a) - len(b)
	}
	return strings.Compare(a, b)
}

// SortKeys puts shorter keys first, and those of one length in byte order. It is a radix sort:
// comparing keys that share a long prefix is the largest cost of a batch of deletes.
func SortKeys(keys []string) { sortFrom(keys, make([]string, len(keys)), -1) }

// sortFrom sorts keys that agree before a byte, or by their lengths if that is -1.
func sortFrom(keys, spare []string, at int) {
	digit := func(key string) int {
		if at < 0 {
			return min(len(key), 255)
		}
		return int(key[at])
	}
	if len(keys) < 32 || at >= 0 && (len(keys[0]) >= 255 || at == len(keys[0])) {
		slices.SortFunc(keys, CompareKeys)
		return
	}
	var ends [256]int32
	for _, key := range keys {
		ends[digit(key)]++
	}
	if int(ends[digit(keys[0])]) == len(keys) {
		sortFrom(keys, spare, at+1)
		return
	}
	var sum int32
	for d := range ends {
		count := ends[d]
		ends[d] = sum
		sum += count
	}
	for _, key := range keys {
		spare[ends[digit(key)]] = key
		ends[digit(key)]++
	}
	copy(keys, spare)
	var start int32
	for d := range ends {
		if ends[d]-start > 1 {
			sortFrom(keys[start:ends[d]], spare, at+1)
		}
		start = ends[d]
	}
}
