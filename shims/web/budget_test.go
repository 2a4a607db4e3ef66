package web_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stowage-registry/stowage/shims/web"
)

func TestReservationsLeaveRoomForSmallWork(t *testing.T) {
	t.Parallel()
	const mib = 1 << 20
	budget := web.NewBudget(64 * mib)
	noWait, cancel := context.WithCancel(t.Context())
	cancel()
	large, err := budget.Reserve(noWait, 500*mib)
	if err != nil {
		t.Fatalf("a document larger than the budget: %v", err)
	}
	if _, err := budget.Reserve(noWait, 40*mib); err == nil {
		t.Error("a second large document did not wait")
	}
	granted := make(chan error)
	go func() {
		_, err := budget.Reserve(t.Context(), 40*mib)
		granted <- err
	}()
	if _, err := budget.Reserve(noWait, 16*mib); err != nil {
		t.Errorf("a small document beside a large one: %v", err)
	}
	body := budget.Share()
	if err := body.Grow(16 * mib); err != nil {
		t.Errorf("a body beside all the reservations that fit: %v", err)
	}
	large.Release()
	if err := <-granted; err != nil {
		t.Errorf("the document that waited: %v", err)
	}
}

func TestStalledBodiesDoNotKeepEveryDocumentOut(t *testing.T) {
	t.Parallel()
	budget := web.NewBudget(1 << 20)
	if err := budget.Share().Grow(1 << 20); err != nil {
		t.Fatal(err)
	}
	if _, err := budget.Reserve(t.Context(), 1<<20); err != nil {
		t.Error(err)
	}
}

func TestSmallDocumentsDoNotKeepALargeOneOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		budget := web.NewBudget(64)
		noWait, cancel := context.WithCancel(t.Context())
		cancel()
		first, _ := budget.Reserve(noWait, 20)
		granted := make(chan error)
		go func() {
			_, err := budget.Reserve(t.Context(), 32)
			granted <- err
		}()
		synctest.Wait()
		for {
			if _, err := budget.Reserve(noWait, 2); err != nil {
				break
			}
		}
		first.Release()
		if err := <-granted; err != nil {
			t.Error(err)
		}
	})
}
