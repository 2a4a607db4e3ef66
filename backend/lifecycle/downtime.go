package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
)

// longestRestart is the longest stop that still counts towards trash_retention.
const longestRestart = 10 * time.Minute

// Resume notes a downtime if the database is a restored copy, or has not been served
// for a while. Call it at a start, before anything is purged.
func (s *Service) Resume(ctx context.Context) error {
	err := s.DB.Transact(ctx, func(tx *db.Tx) error {
		last, err := tx.LockUptime(ctx)
		if err != nil {
			return err
		}
		installation, err := tx.GetInstallation(ctx)
		if err != nil {
			return err
		}
		now, isCopy := s.Clock.Now(), last.Database != installation.Database
		if last.SeenAt != nil && last.SeenAt.Before(now) && (isCopy || now.Sub(*last.SeenAt) > longestRestart) {
			if err := tx.AddDowntime(ctx, query.AddDowntimeParams{BeganAt: *last.SeenAt, EndedAt: now}); err != nil {
				return err
			}
		}
		if isCopy {
			// Everything in an old backup looks unused, so its admin gets an interval to look first.
			if err := tx.RestartRetentionIntervals(ctx, now); err != nil {
				return err
			}
		}
		return tx.SetUptime(ctx, query.SetUptimeParams{Now: now, Database: installation.Database})
	})
	if err != nil {
		return fmt.Errorf("record the start: %w", err)
	}
	return nil
}

// RecordUptime notes that the database is being served. Call it each HeartbeatInterval.
func (s *Service) RecordUptime(ctx context.Context) error {
	return s.DB.Write.RaiseUptime(ctx, s.Clock.Now())
}

// TrashSchedule says when what is in the trash is due to be purged.
type TrashSchedule struct {
	Retention time.Duration
	// Downtimes are in order, and do not count towards the retention.
	Downtimes []query.Downtime
}

// TrashSchedule returns the present schedule.
func (s *Service) TrashSchedule(ctx context.Context) (TrashSchedule, error) {
	downtimes, err := s.DB.Read.ListDowntimes(ctx)
	return TrashSchedule{s.TrashRetention, downtimes}, err
}

// PurgeTime is when something that was deleted at this time is due.
func (t TrashSchedule) PurgeTime(deleted time.Time) time.Time {
	due := deleted.Add(t.Retention)
	for _, down := range t.Downtimes {
		if down.EndedAt.After(deleted) && down.BeganAt.Before(due) {
			due = due.Add(min(down.EndedAt.Sub(down.BeganAt), down.EndedAt.Sub(deleted)))
		}
	}
	return due
}

// Cutoff is the last time of deletion that is due now.
func (t TrashSchedule) Cutoff(now time.Time) time.Time {
	cutoff := now.Add(-t.Retention)
	for _, down := range slices.Backward(t.Downtimes) {
		if down.EndedAt.After(cutoff) {
			cutoff = cutoff.Add(-down.EndedAt.Sub(down.BeganAt))
		}
	}
	return cutoff
}
