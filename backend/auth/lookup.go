package auth

import (
	"context"
	"time"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
)

const (
	lookupTimeout = 10 * time.Second
	maxBatch      = 1000
	// unknownTokenPause follows a query for a token that does not work. Such answers are
	// never cached, so this is what bounds their cost.
	unknownTokenPause = 5 * time.Millisecond
)

// newLookups finds tokens with one query at a time, so that any number of bad ones take
// one connection. The value is nil for an unknown token.
func newLookups(database *db.DB) *db.Batcher[secretHash, *query.FindCredentialsRow] {
	var notBefore time.Time
	return db.NewSerialBatcher(maxBatch, func(ctx context.Context, wanted []secretHash) ([]*query.FindCredentialsRow, error) {
		time.Sleep(time.Until(notBefore))
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		hashes := make([][]byte, len(wanted))
		for i := range wanted {
			hashes[i] = wanted[i][:]
		}
		rows, err := database.Read.FindCredentials(ctx, hashes)
		byHash := make(map[secretHash]*query.FindCredentialsRow, len(rows))
		for _, row := range rows {
			byHash[secretHash(row.SecretHash)] = &row
		}
		found := make([]*query.FindCredentialsRow, len(wanted))
		for i, hash := range wanted {
			if found[i] = byHash[hash]; found[i] == nil || found[i].RevokedAt != nil || found[i].DisabledAt != nil {
				notBefore = time.Now().Add(unknownTokenPause)
			}
		}
		return found, err
	})
}
