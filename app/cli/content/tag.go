package content

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type tagView struct {
	Name      string     `json:"name"`
	Version   string     `json:"version"`
	UpdatedAt *time.Time `json:"updated_at"`
}

func (tagView) Header() []string { return []string{"TAG", "VERSION", "SET"} }

func (v tagView) Row() []string { return []string{v.Name, v.Version, cmdutil.ShowTime(v.UpdatedAt)} }

func listTags(ctx context.Context, api *client.Client, repository, pkg string) ([]*v1.Tag, error) {
	return client.Collect(client.All(ctx, api.Catalog.ListTags,
		&v1.ListTagsRequest{Repository: repository, Package: pkg, PageSize: cmdutil.FullPage}, (*v1.ListTagsResponse).GetTags))
}

func (a *app) tags() *cobra.Command {
	list := a.Command("list NS/REPO PACKAGE", "List a package's tags", func(ctx context.Context, api *client.Client, args []string) error {
		tags, err := listTags(ctx, api, args[0], args[1])
		if err != nil {
			return err
		}
		return cmdutil.PrintList(a.App, cmdutil.Mapped(tags, func(tag *v1.Tag) tagView {
			return tagView{tag.GetName(), tag.GetVersion(), cmdutil.TimeOf(tag.GetUpdateTime())}
		}))
	})
	set := a.Command("set NS/REPO PACKAGE TAG VERSION", "Point a tag at a version", func(ctx context.Context, api *client.Client, args []string) error {
		if _, err := api.Catalog.SetTag(ctx, &v1.SetTagRequest{Repository: args[0], Package: args[1], Tag: args[2], Version: args[3]}); err != nil {
			return err
		}
		return a.Done("Pointed %s at %s.", args[2], args[3])
	})
	remove := a.Command("delete NS/REPO PACKAGE TAG...", "Move tags to the trash, and leave their versions", func(ctx context.Context, api *client.Client, args []string) error {
		err := eachInTurn(args[2:], func(tag string) error {
			_, err := api.Catalog.DeleteTag(ctx, &v1.DeleteTagRequest{Repository: args[0], Package: args[1], Tag: tag})
			return err
		})
		if err != nil {
			return err
		}
		return a.Done("Moved %s to the trash.", strings.Join(args[2:], ", "))
	})
	return cmdutil.Group("tag", "List, show, set and delete tags", list, a.Command("show NS/REPO PACKAGE TAG", "Show the version that a tag names", a.showVersion), set, remove)
}
