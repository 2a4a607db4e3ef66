package lifecycle_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/lifecycle"
	"github.com/stowage-registry/stowage/internal/testenv"
)

func TestThePurgeKeepsTheTimeThatTheTrashLists(t *testing.T) {
	hours := func(t *rapid.T, least int) time.Duration {
		return time.Duration(rapid.IntRange(least, 50).Draw(t, "hours")) * time.Hour
	}
	testenv.Property(t, func(t *rapid.T) {
		start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		schedule, now := lifecycle.TrashSchedule{Retention: hours(t, 1)}, start
		for range rapid.IntRange(0, 3).Draw(t, "downtimes") {
			began := now.Add(hours(t, 1))
			now = began.Add(hours(t, 1))
			schedule.Downtimes = append(schedule.Downtimes, query.Downtime{BeganAt: began, EndedAt: now})
		}
		now = now.Add(hours(t, 0) + time.Minute)
		deleted := start.Add(hours(t, 0) + time.Second)
		if listed, purged := !schedule.PurgeTime(deleted).After(now), !deleted.After(schedule.Cutoff(now)); listed != purged {
			t.Fatalf("listed as due: %v, purged: %v, for %v at %v under %+v", listed, purged, deleted, now, schedule)
		}
	})
}
