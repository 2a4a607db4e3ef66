package db_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stowage-registry/stowage/backend/db"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

// heldLookups is a gatherer with one worker, whose statements end when the test says so.
type heldLookups struct {
	gatherer   *db.Batcher[int, string]
	statements [][]int
	outcomes   chan error
}

func holdLookups() *heldLookups {
	h := &heldLookups{outcomes: make(chan error)}
	h.gatherer = db.NewBatcher(1, func(ctx context.Context, keys []int) (values []string, err error) {
		h.statements = append(h.statements, keys)
		for _, key := range keys {
			values = append(values, fmt.Sprint("value ", key))
		}
		select {
		case err = <-h.outcomes:
		case <-ctx.Done():
			err = ctx.Err()
		}
		return values, err
	})
	return h
}

// ask returns once the lookup waits. The channel gets its value, or its error's text.
func (h *heldLookups) ask(ctx context.Context, key int) <-chan string {
	answer := make(chan string, 1)
	go func() {
		value, err := h.gatherer.Get(ctx, key)
		if err != nil {
			value = err.Error()
		}
		answer <- value
	}()
	synctest.Wait()
	return answer
}

func TestALookupJoinsTheNextStatementAndNeverOneUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := holdLookups()
		var answers []<-chan string
		for key := range 22 {
			answers = append(answers, h.ask(t.Context(), key))
		}
		h.outcomes <- nil
		h.outcomes <- nil
		h.outcomes <- errors.New("broken")
		for key, answer := range answers {
			want := fmt.Sprint("value ", key)
			if key > 16 {
				want = "broken"
			}
			Equal(t, "the answer", <-answer, want)
		}
		Equal(t, "keys in each statement", []int{len(h.statements[0]), len(h.statements[1]), len(h.statements[2])}, []int{1, 16, 5})
	})
}

func TestASlowStatementHandsItsLaneOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := holdLookups()
		h.ask(t.Context(), 1)
		h.ask(t.Context(), 2)
		time.Sleep(10 * time.Millisecond) // The bubble's clock.
		synctest.Wait()
		h.outcomes <- nil
		h.outcomes <- nil
		synctest.Wait()
		h.ask(t.Context(), 3)
		h.ask(t.Context(), 4)
		Equal(t, "statements, with one worker again", h.statements, [][]int{{1}, {2}, {3}})
		h.outcomes <- nil
		h.outcomes <- nil
	})
}

func TestALookupThatGivesUpFailsNoOtherAndHoldsNoLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := holdLookups()
		stuck, giveUpStuck := context.WithCancel(t.Context())
		queued, giveUpQueued := context.WithCancel(t.Context())
		sharing, giveUpSharing := context.WithCancel(t.Context())
		h.ask(stuck, 1)
		h.ask(queued, 2)
		giveUpQueued()
		synctest.Wait()
		first, second := h.ask(sharing, 3), h.ask(t.Context(), 4)
		giveUpStuck()
		synctest.Wait()
		giveUpSharing()
		Equal(t, "the caller that left", <-first, context.Canceled.Error())
		h.outcomes <- nil
		Equal(t, "the caller that stayed", <-second, "value 4")
		Equal(t, "statements", h.statements, [][]int{{1}, {3, 4}})
	})
}
