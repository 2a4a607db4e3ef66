package console

import (
	"cmp"
	"context"
	"strconv"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type blocksView struct {
	blocks []*v1.Block
	next   string
	// added is what the form has just done, or nil.
	added *v1.SetBlockResponse
}

func (v *visit) blocks(ctx context.Context) error { return v.showBlocks(ctx, nil) }

func (v *visit) showBlocks(ctx context.Context, added *v1.SetBlockResponse) error {
	listed, err := v.Backend.Remotes.ListBlocks(ctx, &v1.ListBlocksRequest{Repository: v.scope})
	if err != nil {
		return err
	}
	from, _ := strconv.ParseUint(v.field(pageField), 10, 31) // Anything else is the first page.
	view := blocksView{blocks: listed.GetBlocks()[min(int(from), len(listed.GetBlocks())):], added: added}
	if len(view.blocks) > pageSize {
		view.blocks, view.next = view.blocks[:pageSize], strconv.Itoa(int(from)+pageSize)
	}
	return v.show(v.scopeFrame("Blocks"), blocksPage(v, view))
}

func (v *visit) addBlock(ctx context.Context) error {
	added, err := v.Backend.Remotes.SetBlock(ctx, &v1.SetBlockRequest{
		Repository: v.scope, Block: &v1.Block{Package: v.typed("package"), Versions: v.typed("versions"), Reason: v.typed("reason")},
	})
	if err != nil {
		return v.refuse(ctx, err, (*visit).blocks)
	}
	v.showsStored = true
	return v.showBlocks(ctx, added)
}

func (v *visit) unblockLink(block *v1.Block) string {
	return v.to(block.GetScope(), "unblock", "package", block.GetPackage(), "versions", block.GetVersions(), "format", block.GetFormat().String())
}

func describeBlock(pkg, versions string) string { return pkg + ", " + cmp.Or(versions, "all versions") }

func (v *visit) askUnblock(context.Context) error {
	return v.ask(question{
		title: "Remove a block", lead: "Clients can then read and publish this again, unless another block covers it:",
		removes: []string{describeBlock(v.field("package"), v.field("versions"))},
		verb:    "Remove the block", action: v.here(), back: v.to(v.scope, "blocks"),
	})
}

func (v *visit) unblock(ctx context.Context) error {
	_, err := v.Backend.Remotes.DeleteBlock(ctx, &v1.DeleteBlockRequest{
		Repository: v.scope, Package: v.field("package"), Versions: v.field("versions"), Format: v1.Format(v1.Format_value[v.field("format")]),
	})
	if err != nil {
		return err
	}
	return v.redirect(v.to(v.scope, "blocks"))
}
