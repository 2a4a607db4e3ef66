package catalog

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/repository"
)

// extendVersion adds files to a version that exists, live or in the trash.
func (ch *change) extendVersion(ctx context.Context, version query.FindVersionAndTagsRow, spec *VersionSpec, tags []string, files []resolvedFile) error {
	mutable, trashed := ch.repo.MayOverwrite(spec.Name), version.DeletedAt != nil
	keepsItsFiles := trashed && !mutable
	if trashed {
		withdrawn, err := ch.freeWithdrawn(ctx, version.ID)
		if err != nil {
			return err
		}
		keepsItsFiles = keepsItsFiles && !withdrawn
		if err := ch.revive(ctx, version, mutable); err != nil {
			return err
		}
	}
	held, err := ch.statesOfSent(ctx, version, files)
	if err != nil {
		return err
	}
	var changed []resolvedFile
	var displaced [][]byte
	var inTheWay []int64
	var resent []string
	for _, file := range files {
		old, exists := held[file.Name]
		same := bytes.Equal(old.SHA256, file.sha256)
		switch {
		case same && !old.Hidden && !mutable:
			resent = append(resent, file.Name)
			continue
		case !same && keepsItsFiles:
			return fault.New(fault.VersionConflict,
				"%s %s was deleted, and can take other content only after it is purged from the trash", ch.pkg.Name, spec.Name)
		case !same && !mutable && exists:
			return fault.New(fault.VersionConflict,
				"%s %s is already published with other content in %s, and cannot be overwritten", ch.pkg.Name, spec.Name, file.Name)
		case !same && old.Hidden:
			inTheWay, old.MetadataBytes = append(inTheWay, old.ID), 0 // It stays in the trash.
		case !same && exists:
			displaced = append(displaced, old.SHA256)
		}
		ch.moved.AddMetadata(-int64(old.MetadataBytes))
		file.nameIsFree = !exists
		changed = append(changed, file)
	}
	if err := confirmResent(ctx, ch.tx.Queries, ch.repo, ch.pkg.Name, spec.Name, resent); err != nil {
		return err
	}
	if err := ch.freeNames(ctx, inTheWay); err != nil {
		return err
	}
	if altName := cmp.Or(version.AltName, spec.AltName); trashed || len(changed) > 0 || altName != version.AltName {
		err := ch.tx.ReviseVersion(ctx, query.ReviseVersionParams{
			NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, ID: version.ID, AltName: altName, Revision: ch.pkg.Revision, Now: ch.now,
			DropsFiles: !keepsItsFiles,
		})
		if err != nil {
			return err
		}
		isBuild, err := ch.beginsBuild(ctx, version.ID, changed)
		if err != nil {
			return err
		}
		arrived := changed
		if trashed {
			arrived = files
		}
		if err := ch.recordArrival(ctx, trashed || isBuild, spec.Name, tags, arrived); err != nil {
			return err
		}
	}
	return ch.attach(ctx, version.ID, files, changed, displaced)
}

// describeVersion gives a version that exists the spec's description and keywords, if the spec asks for that.
func (ch *change) describeVersion(ctx context.Context, version query.FindVersionAndTagsRow, spec *VersionSpec) error {
	if !spec.ReplacesDescription || spec.Description == version.Description && slices.Equal(spec.Keywords, version.Keywords) {
		return nil
	}
	before := VersionSpec{Description: version.Description, Keywords: version.Keywords}
	after := VersionSpec{Description: spec.Description, Keywords: spec.Keywords}
	ch.moved.AddMetadata(after.bytes() - before.bytes())
	return ch.tx.DescribeVersion(ctx, query.DescribeVersionParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, ID: version.ID, Revision: ch.pkg.Revision,
		Description: spec.Description, Keywords: db.NotNull(spec.Keywords), SearchText: spec.searchText(ch.pkg.Name),
	})
}

// beginsBuild reports whether files that are not yet attached are the first of a snapshot's build, which is a release of its own.
func (ch *change) beginsBuild(ctx context.Context, versionID int64, files []resolvedFile) (bool, error) {
	if len(files) == 0 || files[0].BuildGroup == "" || ch.repo.Kind == repository.KindRemote {
		return false, nil
	}
	known, err := ch.tx.HasBuild(ctx, query.HasBuildParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, VersionID: versionID, BuildGroup: files[0].BuildGroup,
	})
	return !known, err
}

// revive brings a version back with only what is being pushed: its old tags stay
// in the trash, and so do the old files of a mutable version.
func (ch *change) revive(ctx context.Context, version query.FindVersionAndTagsRow, mutable bool) error {
	ch.moved.Repository.Versions++
	tags, err := ch.tx.TagsOfVersions(ctx, query.TagsOfVersionsParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, IDs: []int64{version.ID},
	})
	if err != nil {
		return err
	}
	if err := ch.deleteTags(ctx, tags); err != nil || !mutable {
		return err
	}
	return ch.tx.HideFilesOfVersion(ctx, query.HideFilesOfVersionParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, VersionID: version.ID, DeletedAt: *version.DeletedAt,
	})
}

// statesOfSent needs no query for the usual case of one new file, which the standing was read for.
func (ch *change) statesOfSent(ctx context.Context, version query.FindVersionAndTagsRow, files []resolvedFile) (map[string]query.FileStatesRow, error) {
	if len(files) == 1 && !version.HasFile {
		return nil, nil
	}
	fileNames := make([]string, len(files))
	for i, file := range files {
		fileNames[i] = file.Name
	}
	return ch.fileStates(ctx, version.ID, fileNames)
}

// fileStates returns the files that have these names, hidden or not.
func (ch *change) fileStates(ctx context.Context, versionID int64, fileNames []string) (map[string]query.FileStatesRow, error) {
	rows, err := ch.tx.FileStates(ctx, query.FileStatesParams{
		NamespaceID: ch.pkg.NamespaceID, PackageID: ch.pkg.ID, VersionID: versionID, Names: fileNames,
	})
	states := make(map[string]query.FileStatesRow, len(rows))
	for _, row := range rows {
		states[row.Name] = row
	}
	return states, err
}
