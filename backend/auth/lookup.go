package auth

import (
	"context"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
)

// newLookups finds tokens in one lane. A token that does not work is never cached, so
// this is what keeps any number of them to one connection. The value is nil for an unknown one.
func newLookups(database *db.DB) *db.Gatherer[secretHash, *query.FindCredentialsRow] {
	return db.NewGatherer(1, func(ctx context.Context, wanted []secretHash) ([]*query.FindCredentialsRow, error) {
		hashes := make([][]byte, len(wanted))
		for i := range wanted {
			hashes[i] = wanted[i][:]
		}
		rows, err := database.Read.FindCredentials(ctx, hashes)
		found := make([]*query.FindCredentialsRow, len(wanted))
		for _, row := range rows {
			for i, hash := range wanted {
				if hash == secretHash(row.SecretHash) {
					found[i] = &row
				}
			}
		}
		return found, err
	})
}
