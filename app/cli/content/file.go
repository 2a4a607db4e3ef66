package content

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type fileView struct {
	Version   string     `json:"version"`
	Name      string     `json:"name"`
	SizeBytes int64      `json:"size_bytes"`
	SHA256    string     `json:"sha256"`
	MediaType string     `json:"media_type"`
	Build     string     `json:"build"`
	CreatedAt *time.Time `json:"created_at"`
	Pinned    bool       `json:"pinned"`
}

func viewFile(file *v1.File) fileView {
	return fileView{
		file.GetVersion(), file.GetName(), file.GetSize(), file.GetChecksums().GetSha256(), file.GetMediaType(),
		file.GetBuildGroup(), cmdutil.TimeOf(file.GetCreateTime()), file.GetPinned(),
	}
}

func (fileView) Header() []string { return []string{"VERSION", "FILE", "SIZE", "CREATED", "SHA-256"} }

func (v fileView) Row() []string {
	if v.Pinned {
		v.Name += " (pinned)"
	}
	return []string{v.Version, v.Name, cmdutil.ShowSize(&v.SizeBytes), cmdutil.ShowTime(v.CreatedAt), v.SHA256}
}

func (a *app) files() *cobra.Command {
	list := a.Command("list NS/REPO PACKAGE [VERSION]", "List the files of a package or a version", func(ctx context.Context, api *client.Client, args []string) error {
		request := &v1.ListFilesRequest{Repository: args[0], Package: args[1], Version: strings.Join(args[2:], ""), PageSize: cmdutil.FullPage}
		files, err := client.Collect(client.All(ctx, api.Catalog.ListFiles, request, (*v1.ListFilesResponse).GetFiles))
		if err == nil && len(files) == 0 && len(args) > 2 {
			var version *v1.Version
			version, err = getVersion(ctx, api, args[0], args[1], args[2])
			files = version.GetFiles()
		}
		if err != nil {
			return err
		}
		return cmdutil.PrintList(a.App, cmdutil.Mapped(files, viewFile))
	})
	remove := a.Command("delete NS/REPO PACKAGE VERSION FILE...", "Move files of a version to the trash, all or none", func(ctx context.Context, api *client.Client, args []string) error {
		deleted, err := api.Catalog.DeleteFiles(ctx, &v1.DeleteFilesRequest{Repository: args[0], Package: args[1], Version: args[2], Names: args[3:]})
		if err != nil {
			return err
		}
		return a.Done("Moved %s to the trash.", cmdutil.Count(deleted.GetDeletedFiles(), "file"))
	})
	return cmdutil.Group("file", "List, show and delete the files of versions", list, a.Command("show NS/REPO PACKAGE VERSION FILE", "Show a file", a.showFile), remove)
}

// showFile does not open the file, which would count as a use of its version.
func (a *app) showFile(ctx context.Context, api *client.Client, args []string) error {
	version, err := getVersion(ctx, api, args[0], args[1], args[2])
	if err != nil {
		return err
	}
	at := slices.IndexFunc(version.GetFiles(), func(file *v1.File) bool { return file.GetName() == args[3] })
	if at < 0 {
		return fmt.Errorf("file %s not found in %s %s", args[3], args[1], args[2])
	}
	shown := viewFile(version.GetFiles()[at])
	if a.AsJSON {
		return cmdutil.PrintJSON(a.App, shown)
	}
	return a.PrintTable(append(cmdutil.FieldsOf(shown), []string{"MEDIA TYPE", shown.MediaType}, []string{"BUILD", shown.Build}))
}
