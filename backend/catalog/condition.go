package catalog

import (
	"context"
	"encoding/hex"
	"slices"

	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// checkCondition takes a nil condition for none, and a nil SHA-256 for an absent file.
func checkCondition(condition *v1.Condition, name string, sha256 []byte) error {
	matches := func(entry string) bool { return sha256 != nil && (entry == "*" || entry == hex.EncodeToString(sha256)) }
	switch {
	case len(condition.GetIfMatch()) > 0 && sha256 == nil:
		return fault.New(fault.ConditionFailed, "the condition If-Match failed: %s does not exist", name)
	case len(condition.GetIfMatch()) > 0 && !slices.ContainsFunc(condition.GetIfMatch(), matches):
		return fault.New(fault.ConditionFailed, "the condition If-Match failed: %s is sha256:%x", name, sha256)
	case slices.ContainsFunc(condition.GetIfNoneMatch(), matches):
		return fault.New(fault.ConditionFailed, "the condition If-None-Match failed: %s exists, as sha256:%x", name, sha256)
	}
	return nil
}

func (ch *change) checkPublicationsCondition(ctx context.Context, p Publication) error {
	if p.Condition == nil {
		return nil
	}
	current, err := ch.tx.CurrentContent(ctx, query.CurrentContentParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, Tag: p.Condition.GetTag(), Version: p.Version.Name, Name: p.Files[0].Name,
	})
	if err != nil {
		return err
	}
	return checkCondition(p.Condition, p.Files[0].Name, current)
}
