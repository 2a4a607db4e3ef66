package content

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type transferView struct {
	Repository string `json:"repository"`
	Package    string `json:"package"`
	Version    string `json:"version"`
	Name       string `json:"name"`
	Path       string `json:"path"`
	SizeBytes  int64  `json:"size_bytes"`
	SHA256     string `json:"sha256"`
	// ResumedBytes were there already, and did not have to be moved.
	ResumedBytes int64 `json:"resumed_bytes"`
}

func (transferView) Header() []string { return []string{"FILE", "SIZE", "SHA-256"} }

func (v transferView) Row() []string {
	return []string{v.Path, cmdutil.ShowSize(&v.SizeBytes), v.SHA256}
}

// transfer is one file on its way, in either direction.
type transfer struct {
	ref  client.FileRef
	path string
}

// mover moves one file, and reports at least once where it starts.
type mover func(ctx context.Context, one transfer, progress func(client.Progress)) (*v1.File, error)

// moveAll moves files in turn, with a progress line, and prints them at the end.
func (a *app) moveAll(ctx context.Context, transfers []transfer, move mover) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	line := a.Progress()
	var views []transferView
	for i, one := range transfers {
		label := one.ref.Name
		if len(transfers) > 1 {
			label = fmt.Sprintf("[%d/%d] %s", i+1, len(transfers), label)
		}
		line.Show(label)
		resumed := int64(-1)
		file, err := move(ctx, one, func(p client.Progress) {
			if p.Retrying != nil {
				line.Clear() // This is the last word before a pause, so it must not be skipped.
			} else if resumed < 0 || p.Done < resumed {
				resumed = p.Done
			}
			line.Show(describeProgress(label, p))
		})
		line.Clear()
		if err != nil {
			return explainStop(ctx, one, err)
		}
		views = append(views, transferView{
			one.ref.Repository, one.ref.Package, one.ref.Version, one.ref.Name, one.path, file.GetSize(), file.GetChecksums().GetSha256(), resumed,
		})
	}
	return cmdutil.PrintList(a.App, views)
}

func describeProgress(label string, p client.Progress) string {
	text := fmt.Sprintf("%3d%%  %s of %s  %s", 100*p.Done/max(p.Total, 1), cmdutil.ShowSize(&p.Done), cmdutil.ShowSize(&p.Total), label)
	if p.Retrying != nil {
		text += "  retrying: " + client.Message(p.Retrying)
	}
	return text
}

func explainStop(ctx context.Context, one transfer, err error) error {
	const hint = "run the same command again to resume"
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted at %q: %s", one.ref.Name, hint)
	case client.IsTransient(err):
		return fmt.Errorf("gave up on %q (%s): %s", one.ref.Name, cmdutil.Printable(client.Message(err)), hint)
	case errors.Is(err, os.ErrExist):
		return fmt.Errorf("%w; --overwrite replaces it", err)
	}
	return err
}
