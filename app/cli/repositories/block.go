package repositories

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims"
)

type blockView struct {
	Scope    string `json:"scope"`
	Format   string `json:"format"`
	Package  string `json:"package"`
	Versions string `json:"versions"`
	Reason   string `json:"reason"`
	// These are about a block that release 0.1 stored unchecked.
	Problem      string `json:"problem,omitempty"`
	NeverMatches bool   `json:"never_matches,omitempty"`
}

func blockViewOf(b *v1.Block) blockView {
	return blockView{b.GetScope(), formatName(b.GetFormat()), b.GetPackage(), b.GetVersions(), b.GetReason(), b.GetProblem(), b.GetNeverMatches()}
}

func formatName(format v1.Format) string {
	return strings.ToLower(strings.TrimPrefix(format.String(), "FORMAT_"))
}

func (blockView) Header() []string {
	return []string{"PACKAGE", "VERSIONS", "REASON", "SCOPE", "FORMAT", "PROBLEM"}
}

func (v blockView) Row() []string {
	return []string{v.Package, cmp.Or(v.Versions, "all"), v.Reason, v.Scope, v.Format, v.Problem}
}

type matchView struct {
	Repository string   `json:"repository"`
	Package    string   `json:"package"`
	Version    string   `json:"version"`
	Tags       []string `json:"tags"`
}

func (matchView) Header() []string { return []string{"REPOSITORY", "PACKAGE", "VERSION", "TAGS"} }

func (v matchView) Row() []string {
	return []string{v.Repository, v.Package, v.Version, strings.Join(v.Tags, " ")}
}

// blockFlags are those of the commands that name a block.
type blockFlags struct{ format string }

func (f *blockFlags) addTo(command *cobra.Command) {
	command.Flags().StringVar(&f.format, "format", "", "the package's `format`, where the scope has several (default: each that can read it)")
}

func (f *blockFlags) parseFormat() (v1.Format, error) {
	var known []string
	for _, format := range shims.Formats {
		if known = append(known, format.Name()); strings.EqualFold(format.Name(), f.format) {
			return format.Format, nil
		}
	}
	if f.format != "" {
		return 0, fmt.Errorf("--format %q must be one of %s", f.format, strings.Join(known, ", "))
	}
	return v1.Format_FORMAT_UNSPECIFIED, nil
}

func (a *app) blocks() *cobra.Command {
	var reason string
	var flags blockFlags
	add := a.Command("add SCOPE PACKAGE [VERSIONS]", "Keep a package, or some of its versions, from being read or published", func(ctx context.Context, api *client.Client, args []string) error {
		format, err := flags.parseFormat()
		if err != nil {
			return err
		}
		block := &v1.Block{Package: args[1], Versions: strings.Join(args[2:], ""), Reason: reason}
		set, err := api.Remotes.SetBlock(ctx, &v1.SetBlockRequest{Repository: args[0], Block: block, Format: format})
		if err != nil {
			return err
		}
		return a.printBlocked(set)
	})
	add.Long = add.Short + ".\n\nSCOPE is NS/REPO, NS, or '*' for the whole registry. PACKAGE is a name, a pattern or a package URL,\n" +
		"and may have its version attached, as in left-pad@1.3.0, GROUP:ARTIFACT:1.0 or shop/cart:1."
	add.Flags().StringVar(&reason, "reason", "", "the `text` that clients are shown (required)")
	flags.addTo(add)

	list := a.Command("list SCOPE", "List the blocks of a scope, with those above and within it", func(ctx context.Context, api *client.Client, args []string) error {
		blocks, err := client.Collect(api.AllBlocks(ctx, args[0]))
		if err != nil {
			return err
		}
		return cmdutil.PrintList(a.App, cmdutil.Mapped(blocks, blockViewOf))
	})
	remove := a.Command("remove SCOPE PACKAGE [VERSIONS]", "Remove a block", func(ctx context.Context, api *client.Client, args []string) error {
		format, err := flags.parseFormat()
		if err != nil {
			return err
		}
		request := &v1.DeleteBlockRequest{Repository: args[0], Package: args[1], Versions: strings.TrimSpace(strings.Join(args[2:], "")), Format: format}
		if _, err := api.Remotes.DeleteBlock(ctx, request); err != nil {
			return err
		}
		return a.Done("Removed the block of %s.", cmdutil.Printable(strings.Join(args[1:], " ")))
	})
	flags.addTo(remove)
	return cmdutil.Group("block", "Keep packages from being read or published", add, list, remove)
}

func (a *app) printBlocked(set *v1.SetBlockResponse) error {
	blocks := cmdutil.Mapped(set.GetBlocks(), blockViewOf)
	matches := cmdutil.Mapped(set.GetMatches(), func(m *v1.BlockedVersion) matchView {
		return matchView{m.GetRepository(), m.GetPackage(), m.GetVersion(), append([]string{}, m.GetTags()...)}
	})
	if a.AsJSON {
		return cmdutil.PrintJSON(a.App, struct {
			OK          bool        `json:"ok"`
			Blocks      []blockView `json:"blocks"`
			Matches     []matchView `json:"matches"`
			MoreMatches bool        `json:"more_matches"`
			Skipped     []string    `json:"skipped"`
		}{true, blocks, append([]matchView{}, matches...), set.GetMoreMatches(), append([]string{}, set.GetSkipped()...)})
	}
	lines := cmdutil.Mapped(blocks, func(b blockView) string {
		return fmt.Sprintf("Blocked %s %s (%s) in %s.", b.Package, cmp.Or(b.Versions, "in all versions"), b.Format, b.Scope)
	})
	lines = append(lines, set.GetSkipped()...)
	switch {
	case set.GetMoreMatches():
		lines = append(lines, "These are only the first of the stored versions that match:")
	case len(matches) == 0:
		lines = append(lines, "No stored version matches. Any that is published or fetched later will be refused.")
	default:
		lines = append(lines, "These stored versions match:")
	}
	if _, err := fmt.Fprintln(a.Stdout, strings.Join(cmdutil.Mapped(lines, cmdutil.Printable), "\n")); err != nil || len(matches) == 0 {
		return err
	}
	return cmdutil.PrintList(a.App, matches)
}
