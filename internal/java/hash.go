// Package java reproduces the behaviours of the Java platform that show in
// Kafka Connect's bytes and settings: hashes, map order, number and JSON text,
// regular expressions and date patterns. It does no I/O.
package java

import (
	"slices"
	"unicode/utf16"
)

// HashCode returns what String.hashCode gives for s.
func HashCode(s string) int32 {
	var h int32
	for _, r := range s {
		if r > 0xFFFF {
			high, low := utf16.EncodeRune(r)
			h, r = 31*h+high, low
		}
		h = 31*h + r
	}
	return h
}

// HashOrder returns distinct keys in the order in which a default HashMap
// yields them, if they were put in the given order.
func HashOrder(keys []string) []string {
	ordered := slices.Clone(keys)
	SortAsHashMap(ordered, defaultCapacity, HashCode)
	return ordered
}

// defaultCapacity is the capacity of a HashMap made with no argument.
const defaultCapacity = 16

// SortAsHashMap moves items from insertion order into the iteration order of
// a HashMap made with the given initial capacity. Nine or more keys in one
// bucket, which Java stores as a tree, stay in insertion order.
func SortAsHashMap[T any](items []T, capacity int, hash func(T) int32) {
	buckets := 1
	for buckets < capacity || buckets*3/4 < len(items) {
		buckets *= 2
	}
	// Each word is a bucket above an index, so a plain sort is stable.
	var wordSpace [16]uint64
	words := wordSpace[:0]
	for i, item := range items {
		h := uint32(hash(item))
		words = append(words, uint64((h^h>>16)&uint32(buckets-1))<<32|uint64(i))
	}
	slices.Sort(words)
	var itemSpace [16]T
	original := append(itemSpace[:0], items...)
	for i, word := range words {
		items[i] = original[uint32(word)]
	}
}

// CopyCapacity is the initial capacity of a HashMap that Java 17 makes as a
// copy of a map with size entries.
func CopyCapacity(size int) int {
	if size == 0 {
		return defaultCapacity
	}
	return size*4/3 + 1
}
