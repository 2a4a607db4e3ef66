package lifecycle

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const graceWarning = "Warning: --now deletes objects that older backups of the database still name, so those will no longer match the store."

func describeCollection(counts *v1.TaskCounts) string {
	return fmt.Sprintf("%s (%s) collected, %s (%s) deleted from the store",
		cmdutil.Count(counts.GetBlobs(), "blob"), cmdutil.ShowSize(new(counts.GetBlobBytes())), cmdutil.Count(counts.GetObjects(), "object"), cmdutil.ShowSize(new(counts.GetObjectBytes())))
}

func (a *app) gc() *cobra.Command {
	var now, yes bool
	command := a.Command("gc", "Free the space of what nothing references any more", func(ctx context.Context, api *client.Client, _ []string) error {
		if now {
			_, _ = fmt.Fprintln(a.Stderr, graceWarning)
			if !yes && !a.confirm("Go on?") {
				return errors.New("nothing was collected")
			}
		}
		started, err := api.Lifecycle.CollectGarbage(ctx, &v1.CollectGarbageRequest{SkipGrace: now})
		if err != nil {
			return err
		}
		counts, err := a.await(ctx, api, started.GetTask(), describeCollection)
		if err != nil {
			return err
		}
		if a.AsJSON {
			err = a.PrintCounters(append(purgeCounters(counts),
				cmdutil.Counter{Name: "collected_blobs", Value: counts.GetBlobs()}, cmdutil.Counter{Name: "collected_bytes", Value: counts.GetBlobBytes()},
				cmdutil.Counter{Name: "deleted_objects", Value: counts.GetObjects()}, cmdutil.Counter{Name: "deleted_bytes", Value: counts.GetObjectBytes()}))
		} else {
			err = a.Done("%s purged, %s.", cmdutil.Count(counts.GetVersions(), "expired version"), describeCollection(counts))
		}
		if counts.GetFailedObjects() > 0 {
			return errors.New("the store refused to delete some objects: the registry's log has the cause")
		}
		return err
	})
	command.Flags().BoolVar(&now, "now", false, "do not wait for gc_grace, as for a full disk")
	command.Flags().BoolVar(&yes, "yes", false, "with --now, do not ask first")
	return command
}

// confirm asks only a person. A script has said what it wants.
func (a *app) confirm(question string) bool {
	if a.Stdin == nil || a.Progress().Terminal == nil {
		return true
	}
	if _, err := unix.IoctlGetWinsize(int(a.Stdin.Fd()), unix.TIOCGWINSZ); err != nil {
		return true
	}
	_, _ = fmt.Fprint(a.Stderr, question, " [y/N] ")
	answer, _ := bufio.NewReader(a.Stdin).ReadString('\n')
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(answer)), "y")
}

type damageView struct {
	Repository string `json:"repository"`
	Package    string `json:"package"`
	Version    string `json:"version"`
	File       string `json:"file"`
	SHA256     string `json:"sha256"`
	InTrash    bool   `json:"in_trash"`
}

func (damageView) Header() []string {
	return []string{"REPOSITORY", "PACKAGE", "VERSION", "DAMAGED FILE"}
}

func (v damageView) Row() []string {
	version := cmp.Or(v.Version, "(no manifest yet)")
	if v.InTrash {
		version += " (in the trash)"
	}
	return []string{v.Repository, v.Package, version, v.File}
}

func describeVerification(counts *v1.TaskCounts) string {
	return fmt.Sprintf("%s (%s), %d damaged", cmdutil.Count(counts.GetBlobs(), "blob"), cmdutil.ShowSize(new(counts.GetBlobBytes())), counts.GetDamagedBlobs())
}

func (a *app) verify() *cobra.Command {
	var deep bool
	command := a.Command("verify [NS]", "Check that the store has every referenced blob", func(ctx context.Context, api *client.Client, args []string) error {
		scope := cmp.Or(strings.Join(args, ""), "*")
		started, err := api.Lifecycle.VerifyBlobs(ctx, &v1.VerifyBlobsRequest{Scope: scope, Deep: deep})
		if err != nil {
			return err
		}
		counts, err := a.await(ctx, api, started.GetTask(), describeVerification)
		if err != nil {
			return err
		}
		files, err := client.Collect(client.All(ctx, api.Lifecycle.ListDamagedFiles,
			&v1.ListDamagedFilesRequest{Scope: scope, PageSize: cmdutil.FullPage}, (*v1.ListDamagedFilesResponse).GetFiles))
		if err != nil {
			return err
		}
		err = a.printVerification(counts, cmdutil.Mapped(files, func(f *v1.DamagedFile) damageView {
			return damageView{f.GetRepository(), f.GetPackage(), f.GetVersion(), f.GetName(), f.GetSha256(), f.GetInTrash()}
		}))
		if len(files) > 0 {
			return fmt.Errorf("the store has lost or changed the bytes of %s: push them again, or restore their objects and verify again", cmdutil.Count(int64(len(files)), "file"))
		}
		return err
	})
	command.Flags().BoolVar(&deep, "deep", false, "read every byte and check its hash, instead of only the size")
	return command
}

func (a *app) printVerification(counts *v1.TaskCounts, damaged []damageView) error {
	if a.AsJSON {
		return cmdutil.PrintJSON(a.App, struct {
			Blobs        int64        `json:"verified_blobs"`
			Bytes        int64        `json:"verified_bytes"`
			DamagedBlobs int64        `json:"damaged_blobs"`
			DamagedFiles []damageView `json:"damaged_files"`
		}{counts.GetBlobs(), counts.GetBlobBytes(), counts.GetDamagedBlobs(), damaged})
	}
	if len(damaged) > 0 {
		if err := cmdutil.PrintList(a.App, damaged); err != nil {
			return err
		}
	}
	return a.Done("Verified %s.", describeVerification(counts))
}
