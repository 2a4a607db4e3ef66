package content

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/wire"
)

func (a *app) download() *cobra.Command {
	var dir, output string
	var overwrite bool
	command := a.Command("download NS/REPO PACKAGE VERSION [FILE...]", "Download files of a version, or all; run it again to resume", func(ctx context.Context, api *client.Client, args []string) error {
		version, names := client.FileRef{Repository: args[0], Package: args[1], Version: args[2]}, args[3:]
		if output != "" && len(names) != 1 {
			return errors.New("--output is for one FILE")
		}
		// Unlike a transfer, this fails at once when there is no registry.
		_, err := api.Repositories.GetRepository(ctx, &v1.GetRepositoryRequest{Repository: args[0]})
		if err == nil && len(names) == 0 {
			names, err = fileNames(ctx, api, version)
		}
		if err != nil {
			return err
		}
		transfers := cmdutil.Mapped(names, func(name string) transfer {
			one := transfer{version, output}
			if one.ref.Name = name; output == "" {
				one.path = filepath.Join(dir, name)
			}
			return one
		})
		return a.moveAll(ctx, transfers, func(ctx context.Context, one transfer, progress func(client.Progress)) (*v1.File, error) {
			options := &client.DownloadOptions{KeepExisting: !overwrite, Progress: progress}
			if output != "" {
				return api.DownloadFile(ctx, one.ref, output, options)
			}
			return api.DownloadInto(ctx, one.ref, dir, options)
		})
	})
	command.Flags().StringVarP(&dir, "dir", "d", ".", "the `folder` to save the files in, under their own names")
	command.Flags().StringVarP(&output, "output", "o", "", "the `path` to save one file at")
	command.Flags().BoolVar(&overwrite, "overwrite", false, "replace local files that have other content")
	command.MarkFlagsMutuallyExclusive("dir", "output")
	return command
}

// fileNames lists a version, in a virtual repository across its members. Of an upstream it lists what is cached.
func fileNames(ctx context.Context, api *client.Client, version client.FileRef) (names []string, err error) {
	resolved, err := api.Remotes.ResolveSources(ctx, &v1.ResolveSourcesRequest{Repository: version.Repository, Package: version.Package})
	if err != nil {
		return nil, err
	}
	for _, source := range resolved.GetSources() {
		files, err := client.Collect(api.AllFiles(wire.WithVia(ctx, version.Repository), source.GetRepository(), version.Package, version.Version))
		// A later member's block takes nothing from those before it.
		isSkipped := client.HasReason(err, v1.ErrorReason_ERROR_REASON_NOT_FOUND) || len(names) > 0 && client.HasReason(err, v1.ErrorReason_ERROR_REASON_BLOCKED)
		if err != nil && !isSkipped {
			return nil, err
		}
		if source.GetKind() == v1.RepositoryKind_REPOSITORY_KIND_REMOTE && len(names)+len(files) == 0 {
			return nil, fmt.Errorf("the remote repository %s has not cached this version, and its upstream cannot be listed", source.GetRepository())
		}
		names = append(names, cmdutil.Mapped(files, (*v1.File).GetName)...)
	}
	if len(names) == 0 || version.Version == "" {
		return nil, fmt.Errorf("version %q of %q not found in %s", version.Version, version.Package, version.Repository)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
