package kit

import (
	"context"
	"runtime"
	"testing"
)

func TestAValueTooLargeToKeepIsSharedWhileInUse(t *testing.T) {
	t.Parallel()
	cache, builds := NewCache(1, func(*Rendered) int { return 100 }), 0
	get := func(state string) *Rendered {
		value, _ := cache.Get(t.Context(), "p", state, func(context.Context) (*Rendered, error) {
			builds++
			return &Rendered{}, nil
		})
		return value
	}
	held := get("first")
	get("second") // It replaces the first, whether or not that has been evicted yet.
	runtime.GC()
	if get("first") != held || builds != 2 {
		t.Errorf("got another value, after %d builds", builds)
	}
}
