package content

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type packageView struct {
	Name        string     `json:"name"`
	Newest      string     `json:"newest_version"`
	PublishedAt *time.Time `json:"published_at"`
	Description string     `json:"description"`
}

func (packageView) Header() []string { return []string{"NAME", "NEWEST", "PUBLISHED", "DESCRIPTION"} }

func (v packageView) Row() []string {
	return []string{v.Name, v.Newest, cmdutil.ShowTime(v.PublishedAt), v.Description}
}

func (a *app) packages() *cobra.Command {
	request := &v1.ListPackagesRequest{PageSize: cmdutil.FullPage}
	list := a.Command("list NS/REPO", "List or search packages", func(ctx context.Context, api *client.Client, args []string) error {
		request.Repository = args[0]
		found, err := client.Collect(client.All(ctx, api.Catalog.ListPackages, request, (*v1.ListPackagesResponse).GetPackages))
		if err != nil {
			return err
		}
		return cmdutil.PrintList(a.App, cmdutil.Mapped(found, func(p *v1.PackageSummary) packageView {
			newest := p.GetNewest()
			return packageView{p.GetName(), newest.GetName(), cmdutil.TimeOf(newest.GetPublishTime()), newest.GetDescription()}
		}))
	})
	list.Flags().StringVar(&request.Prefix, "prefix", "", "only names that start with this `text`")
	list.Flags().StringVar(&request.Query, "search", "", "only those with these `words` in their name, description or keywords")

	remove := a.Command("delete NS/REPO PACKAGE...", "Move packages to the trash", func(ctx context.Context, api *client.Client, args []string) error {
		var versions int64
		err := eachInTurn(args[1:], func(name string) error {
			deleted, err := api.Catalog.DeletePackage(ctx, &v1.DeletePackageRequest{Repository: args[0], Package: name})
			versions += deleted.GetDeletedVersions()
			return err
		})
		if err != nil {
			return err
		}
		return a.Done("Moved %s with %s to the trash.", cmdutil.Count(int64(len(args)-1), "package"), cmdutil.Count(versions, "version"))
	})
	release := a.Command("release NS/REPO PACKAGE", "Let upstreams serve the name of a deleted package", func(ctx context.Context, api *client.Client, args []string) error {
		if _, err := api.Remotes.ReleaseName(ctx, &v1.ReleaseNameRequest{Repository: args[0], Package: args[1]}); err != nil {
			return err
		}
		return a.Done("Released the name %s.", args[1])
	})
	return cmdutil.Group("package", "List, show and delete packages", list, a.Command("show NS/REPO PACKAGE", "Show a package and its versions", a.showPackage), remove, release)
}

// eachInTurn stops at the first failure, and says how far it got.
func eachInTurn(names []string, change func(name string) error) error {
	for i, name := range names {
		if err := change(name); err != nil {
			if i == 0 {
				return err
			}
			return &partialError{done: names[:i], cause: err}
		}
	}
	return nil
}

type partialError struct {
	done  []string
	cause error
}

func (e *partialError) Error() string {
	return fmt.Sprintf("stopped after %s: %s", strings.Join(e.done, ", "), client.Message(e.cause))
}

func (a *app) showPackage(ctx context.Context, api *client.Client, args []string) error {
	found, err := api.Catalog.GetPackage(ctx, &v1.GetPackageRequest{Repository: args[0], Package: args[1]})
	if err != nil {
		return err
	}
	versions, err := listVersions(ctx, api, args[0], args[1])
	if err != nil {
		return err
	}
	pkg := found.GetPackage()
	shown := struct {
		Name      string        `json:"name"`
		Revision  int64         `json:"revision"`
		CreatedAt *time.Time    `json:"created_at"`
		UpdatedAt *time.Time    `json:"updated_at"`
		Versions  []versionView `json:"versions"`
	}{pkg.GetName(), pkg.GetRevision(), cmdutil.TimeOf(pkg.GetCreateTime()), cmdutil.TimeOf(pkg.GetUpdateTime()), versions}
	if a.AsJSON {
		return cmdutil.PrintJSON(a.App, shown)
	}
	return cmdutil.PrintWithList(a.App, [][]string{
		{"Package", shown.Name}, {"Revision", strconv.FormatInt(shown.Revision, 10)}, {"Created", cmdutil.ShowTime(shown.CreatedAt)}, {"Changed", cmdutil.ShowTime(shown.UpdatedAt)},
	}, versions)
}
