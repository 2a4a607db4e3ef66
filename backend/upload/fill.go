package upload

import (
	"context"
	"io"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/repository"
)

// Fill is Put for what an upstream sent. The upstream's own lane has admitted it,
// so a slow one holds no slot of the uploads.
func (s *Service) Fill(ctx context.Context, repo *repository.Repository, spec Spec, content io.Reader, publication *catalog.Publication) error {
	// Its sessions count against no caller's limit.
	owner := Owner{Repository: repo, Principal: &auth.Principal{ID: repo.ID, Name: repo.Name.String()}}
	if err := s.checkRoom(owner, spec.SizeHint); err != nil {
		return err
	}
	_, err := s.putOnce(ctx, owner, spec, func(session *session) (Status, error) {
		defer session.closeWriter()
		if _, err := io.Copy(sessionWriter(func(chunk []byte) error { return session.write(ctx, chunk) }), content); err != nil {
			return Status{}, err
		}
		return session.commit(ctx, &Commit{Publication: publication})
	})
	return err
}

type sessionWriter func(chunk []byte) error

func (w sessionWriter) Write(chunk []byte) (int, error) { return len(chunk), w(chunk) }
