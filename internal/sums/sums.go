// Package sums has a map of running totals that costs one lookup for each addition.
package sums

// Map is not safe for concurrent use.
type Map[K comparable, V any] map[K]*V

// At returns the key's total, which starts at zero.
func (m Map[K, V]) At(key K) *V {
	total := m[key]
	if total == nil {
		total = new(V)
		m[key] = total
	}
	return total
}
