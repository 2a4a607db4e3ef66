package catalog

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
)

// opening is what a publish reads in the round trip that locks its package.
type opening struct {
	*Publication
	// takesBlob makes it lock the blob of the one file too, so that all else can travel with the commit.
	takesBlob bool

	owned    map[uuid.UUID]bool
	standing *standing
	// requiredTag is the one that standing was read with.
	requiredTag string
}

// earlyBlob was created or locked before the change knew which blobs it needs.
type earlyBlob struct {
	blob *Blob
	row  query.UpsertBlobRow
}

// errWrongBlob says that those are others or more, which can no longer be locked in order.
var errWrongBlob = errors.New("the change needs other blobs than the one that it has locked")

func (o *opening) lock(ctx context.Context, ch *change, name string) error {
	if len(o.Files)+len(o.Tags)+len(o.Links) < db.LongList {
		ch.tx.ReusePlans()
	}
	o.requiredTag = ch.repo.Policy.RequiredTag
	steps := []func() error{
		func() error { return anyPackage(ctx, ch, name) },
		func() (err error) {
			o.owned, err = ch.claimSessions(ctx, o.Files)
			return err
		},
	}
	if o.takesBlob {
		ch.early = &earlyBlob{blob: &o.Files[0].Staged.Blob}
		steps = append(steps, func() (err error) {
			ch.early.row, err = ch.upsertBlob(ctx, ch.early.blob)
			return err
		})
	}
	if o.Version != nil {
		steps = append(steps, func() error { return ch.reserveVersionID(ctx) }, func() (err error) {
			o.standing, err = ch.standingOf(ctx, o.Publication)
			return err
		})
	}
	return ch.tx.Together(steps...)
}

// standingIn is nil if it has to be read again.
func (o *opening) standingIn(ch *change) *standing {
	if ch.reopened || ch.repo.Policy.RequiredTag != o.requiredTag {
		return nil
	}
	return o.standing
}

func (ch *change) reserveVersionID(ctx context.Context) (err error) {
	if ch.nextVersionID == 0 {
		ch.nextVersionID, err = ch.tx.NextVersionID(ctx)
	}
	return err
}
