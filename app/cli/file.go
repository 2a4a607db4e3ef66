package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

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
		file.GetBuildGroup(), timeOf(file.GetCreateTime()), file.GetPinned(),
	}
}

func (fileView) header() []string { return []string{"VERSION", "FILE", "SIZE", "CREATED", "SHA-256"} }

func (v fileView) row() []string {
	if v.Pinned {
		v.Name += " (pinned)"
	}
	return []string{v.Version, v.Name, showSize(&v.SizeBytes), showTime(v.CreatedAt), v.SHA256}
}

func (a *app) files() *cobra.Command {
	list := a.command("list NS/REPO PACKAGE [VERSION]", "List the files of a package or a version", func(ctx context.Context, api *client.Client, args []string) error {
		request := &v1.ListFilesRequest{Repository: args[0], Package: args[1], Version: strings.Join(args[2:], ""), PageSize: fullPage}
		files, err := client.Collect(client.All(ctx, api.Catalog.ListFiles, request, (*v1.ListFilesResponse).GetFiles))
		if err == nil && len(files) == 0 && len(args) > 2 {
			var version *v1.Version
			version, err = getVersion(ctx, api, args[0], args[1], args[2])
			files = version.GetFiles()
		}
		if err != nil {
			return err
		}
		return printList(a, mapped(files, viewFile))
	})
	remove := a.command("delete NS/REPO PACKAGE VERSION FILE...", "Move files of a version to the trash, all or none", func(ctx context.Context, api *client.Client, args []string) error {
		deleted, err := api.Catalog.DeleteFiles(ctx, &v1.DeleteFilesRequest{Repository: args[0], Package: args[1], Version: args[2], Names: args[3:]})
		if err != nil {
			return err
		}
		return a.done("Moved %s to the trash.", count(deleted.GetDeletedFiles(), "file"))
	})
	return group("file", "List, show and delete the files of versions", list, a.command("show NS/REPO PACKAGE VERSION FILE", "Show a file", a.showFile), remove)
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
	if a.asJSON {
		return printJSON(a, shown)
	}
	return a.printTable(append(fieldsOf(shown), []string{"MEDIA TYPE", shown.MediaType}, []string{"BUILD", shown.Build}))
}
