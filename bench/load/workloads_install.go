package load

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// npmCI runs the real npm with an empty cache. npm checks each tarball against its lockfile.
func npmCI(ctx context.Context, r *Registry, scale Scale) (Job, error) {
	prefix, sources := unique("dependency"), newFamily(scatteredSize)
	dependencies := make([]string, scale.Packages)
	_, err := fill(ctx, scale.Packages, time.Hour, func(ctx context.Context, n int) error {
		name := fmt.Sprint(prefix, "-", n)
		dependencies[n] = fmt.Sprintf(`%q:"1.0.0"`, name)
		tarball, err := pack(name, sources.head)
		if err != nil {
			return err
		}
		return r.publish(ctx, name, 0, tarball)
	})
	if err != nil {
		return Job{}, err
	}
	project := filepath.Join(scale.Dir, prefix)
	_, address, _ := strings.Cut(r.URLs[NPM], ":")
	err = os.Mkdir(project, 0o700)
	if err == nil {
		err = os.WriteFile(filepath.Join(project, "package.json"), fmt.Appendf(nil, `{"dependencies":{%s}}`, strings.Join(dependencies, ",")), 0o600)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(project, ".npmrc"), fmt.Appendf(nil, "registry=%s\n%s:_authToken=%s\n", r.URLs[NPM], address, r.Token), 0o600)
	}
	if err != nil {
		return Job{}, err
	}
	return Job{
		Costly: true,
		Before: func(context.Context, int) error {
			if err := os.RemoveAll(filepath.Join(project, "home")); err != nil {
				return err
			}
			return os.RemoveAll(filepath.Join(project, "node_modules"))
		},
		Do: func(ctx context.Context, _ int) error {
			if err := npm(ctx, project, "ci"); err != nil {
				return err
			}
			if installed, _ := filepath.Glob(filepath.Join(project, "node_modules", "*", "index.js")); len(installed) != scale.Packages {
				return fmt.Errorf("npm installed %d of %d packages", len(installed), scale.Packages)
			}
			return nil
		},
	}, npm(ctx, project, "install", "--package-lock-only")
}

func npm(ctx context.Context, project string, args ...string) error {
	command := exec.CommandContext(ctx, "npm", append(args, "--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts", "--fetch-retries=0")...)
	home := filepath.Join(project, "home")
	command.Dir, command.Env = project, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "NPM_CONFIG_GLOBALCONFIG=" + filepath.Join(home, "none")}
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("npm %s: %w\n%s", args[0], err, output)
	}
	return nil
}

func pack(name string, noise []byte) (content, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	for file, text := range map[string]string{
		"package.json": fmt.Sprintf(`{"name":%q,%s"version":"1.0.0"}`, name, usualFields), "index.js": "// " + hex.EncodeToString(noise),
	} {
		err := archive.WriteHeader(&tar.Header{Name: "package/" + file, Mode: 0o644, Size: int64(len(text))})
		if err == nil {
			_, err = archive.Write([]byte(text))
		}
		if err != nil {
			return content{}, err
		}
	}
	err := errors.Join(archive.Close(), zipper.Close())
	return literal(packed.Bytes()), err
}
