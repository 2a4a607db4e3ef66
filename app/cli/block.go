package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/generic"
	"github.com/stowage-registry/stowage/shims/maven"
	"github.com/stowage-registry/stowage/shims/npm"
	"github.com/stowage-registry/stowage/shims/oci"
)

// rangeCheckers catch a mistake that would otherwise block the whole package.
var rangeCheckers = map[v1.Format]func(string) error{
	v1.Format_FORMAT_NPM: npm.CheckRange, v1.Format_FORMAT_MAVEN: maven.CheckRange, v1.Format_FORMAT_OCI: oci.CheckRange,
	v1.Format_FORMAT_GENERIC: generic.CheckRange,
}

type blockView struct {
	Package  string `json:"package"`
	Versions string `json:"versions"`
	Reason   string `json:"reason"`
}

func (blockView) header() []string { return []string{"PACKAGE", "VERSIONS", "REASON"} }

func (v blockView) row() []string { return []string{v.Package, cmp.Or(v.Versions, "all"), v.Reason} }

func (a *app) blocks() *cobra.Command {
	var reason string
	add := a.command("add NS/REPO PACKAGE [VERSIONS]", "Keep a package of a remote repository, or a range of its versions, from being served", func(ctx context.Context, api *client.Client, args []string) error {
		found, err := api.Repositories.GetRepository(ctx, &v1.GetRepositoryRequest{Repository: args[0]})
		if err != nil {
			return err
		}
		block := &v1.Block{Package: args[1], Versions: strings.TrimSpace(strings.Join(args[2:], "")), Reason: reason}
		if check := rangeCheckers[found.GetRepository().GetFormat()]; check != nil && block.GetVersions() != "" {
			if err := check(block.GetVersions()); err != nil {
				return fmt.Errorf("VERSIONS: %w", err)
			}
		}
		if _, err := api.Remotes.SetBlock(ctx, &v1.SetBlockRequest{Repository: args[0], Block: block}); err != nil {
			return err
		}
		return a.done("Blocked %s.", strings.Join(args[1:], " "))
	})
	add.Flags().StringVar(&reason, "reason", "", "the `text` that clients are shown (required)")

	list := a.command("list NS/REPO", "List the blocks", func(ctx context.Context, api *client.Client, args []string) error {
		listed, err := api.Remotes.ListBlocks(ctx, &v1.ListBlocksRequest{Repository: args[0]})
		if err != nil {
			return err
		}
		return printList(a, mapped(listed.GetBlocks(), func(b *v1.Block) blockView { return blockView{b.GetPackage(), b.GetVersions(), b.GetReason()} }))
	})
	remove := a.command("remove NS/REPO PACKAGE [VERSIONS]", "Remove a block", func(ctx context.Context, api *client.Client, args []string) error {
		request := &v1.DeleteBlockRequest{Repository: args[0], Package: args[1], Versions: strings.TrimSpace(strings.Join(args[2:], ""))}
		if _, err := api.Remotes.DeleteBlock(ctx, request); err != nil {
			return err
		}
		return a.done("Removed the block of %s.", strings.Join(args[1:], " "))
	})
	return group("block", "Keep packages of an upstream from being served", add, list, remove)
}
