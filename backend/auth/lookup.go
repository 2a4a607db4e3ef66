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

func newTokenLookups(database *db.DB) *db.Batcher[secretHash, *query.FindCredentialsRow] {
	return newLookups(database.Read.FindCredentials,
		func(row *query.FindCredentialsRow) []byte { return row.SecretHash },
		func(row *query.FindCredentialsRow) bool { return refusalOf(row) == nil })
}

func newJobTokenLookups(database *db.DB) *db.Batcher[secretHash, *query.JobToken] {
	return newLookups(database.Read.FindJobTokens,
		func(row *query.JobToken) []byte { return row.SecretHash },
		func(row *query.JobToken) bool { return row != nil })
}

// newLookups finds tokens with one query at a time, so that any number of bad ones take
// one connection. The value is nil for an unknown token.
func newLookups[Row any](
	find func(context.Context, [][]byte) ([]Row, error), hashOf func(*Row) []byte, works func(*Row) bool,
) *db.Batcher[secretHash, *Row] {
	var notBefore time.Time
	return db.NewSerialBatcher(maxBatch, func(ctx context.Context, wanted []secretHash) ([]*Row, error) {
		time.Sleep(time.Until(notBefore))
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		hashes := make([][]byte, len(wanted))
		for i := range wanted {
			hashes[i] = wanted[i][:]
		}
		rows, err := find(ctx, hashes)
		byHash := make(map[secretHash]*Row, len(rows))
		for _, row := range rows {
			byHash[secretHash(hashOf(&row))] = &row
		}
		found := make([]*Row, len(wanted))
		for i, hash := range wanted {
			if found[i] = byHash[hash]; !works(found[i]) {
				notBefore = time.Now().Add(unknownTokenPause)
			}
		}
		return found, err
	})
}
