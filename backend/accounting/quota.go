package accounting

import (
	"context"
	"errors"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
)

// trashTimeout bounds a query that grows with the namespace, and that every
// refused write of a storm would run.
const trashTimeout = time.Second

// overQuota is a refusal that ExplainRefusal has yet to put into words.
type overQuota struct {
	namespaceID         uuid.UUID
	namespace           string
	used, adding, quota int64
}

func (*overQuota) Error() string { return "over quota" }

// enforceQuota runs after this transaction has journaled the bytes it adds.
func enforceQuota(ctx context.Context, tx *db.Tx, namespaceID uuid.UUID, adding int64) error {
	if err := tx.Share(ctx, db.LockQuotaGate, namespaceID); err != nil {
		return err
	}
	namespace, err := tx.GetQuota(ctx, namespaceID)
	if err != nil || namespace.QuotaBytes == nil {
		return err
	}
	if err := tx.Own(ctx, db.LockQuota, namespaceID); err != nil {
		return err
	}
	usage, err := Read(ctx, tx.Queries, NamespaceScope(namespaceID))
	if err != nil || usage.Charged() <= *namespace.QuotaBytes {
		return err
	}
	return &overQuota{namespaceID, namespace.Name, usage.Charged() - adding, adding, *namespace.QuotaBytes}
}

// ExplainRefusal turns Record's quota refusal into the caller's error, and
// returns any other error as it is. Call it once the transaction has ended:
// measuring the trash is too slow to do under the quota's lock. With a nil q it is
// not measured.
func ExplainRefusal(ctx context.Context, q *query.Queries, err error) error {
	over, ok := errors.AsType[*overQuota](err)
	if !ok {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, trashTimeout)
	defer cancel()
	var trash string
	if q != nil {
		if trashed, err := q.TrashedBytes(ctx, over.namespaceID); err == nil {
			trash = ", with " + size(trashed) + " in the trash"
		}
	}
	return fault.New(fault.QuotaExceeded, "quota exceeded: namespace %s uses %s of its %s%s, and this write adds %s",
		over.namespace, size(over.used), size(over.quota), trash, size(over.adding))
}

// CheckFits refuses an upload that is larger than the whole quota. Nothing else
// can be decided early, since the namespace may hold the bytes already.
func CheckFits(namespace string, quota *int64, uploadSize int64) error {
	if quota == nil || uploadSize <= *quota {
		return nil
	}
	return fault.New(fault.QuotaExceeded, "quota exceeded: an upload of %s is larger than the whole quota of namespace %s, %s",
		size(uploadSize), namespace, size(*quota))
}

// SetQuota waits for the writes that were checked against the old quota.
func SetQuota(ctx context.Context, tx *db.Tx, namespaceID uuid.UUID, quota *int64) (query.Namespace, error) {
	if err := tx.Own(ctx, db.LockQuotaGate, namespaceID); err != nil {
		return query.Namespace{}, err
	}
	return tx.SetQuota(ctx, query.SetQuotaParams{ID: namespaceID, QuotaBytes: quota})
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
