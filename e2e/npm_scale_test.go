package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-registry/stowage/internal/testenv"
)

// npmLocked returns the packages of a lockfile by their folders.
func npmLocked(t *testing.T, project testenv.Shell) map[string]npmLockEntry {
	t.Helper()
	packages := npmDecode[struct{ Packages map[string]npmLockEntry }](t, project.Read("package-lock.json")).Packages
	delete(packages, "")
	return packages
}

type npmLockEntry struct{ Version, Integrity, Resolved string }

func npmNameOf(folder string) string {
	return folder[strings.LastIndex(folder, "node_modules/")+len("node_modules/"):]
}

// npmUnpack returns a tarball's files, without their common folder.
func npmUnpack(t *testing.T, tarball string) map[string]string {
	t.Helper()
	files, archive := map[string]string{}, tar.NewReader(testenv.Must(gzip.NewReader(strings.NewReader(tarball)))(t))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testenv.Check(t, err)
		if _, name, _ := strings.Cut(header.Name, "/"); header.Typeflag == tar.TypeReg {
			files[name] = string(testenv.Must(io.ReadAll(archive))(t))
		}
	}
}

// npmFetchTree packs a project's public dependencies. It alone runs npm with the
// machine's own configuration, which says where the public registry is.
func npmFetchTree(t *testing.T, project testenv.Shell) (tarballs map[string]string) {
	t.Helper()
	public := func(args ...string) string {
		var stderr strings.Builder
		command := exec.CommandContext(t.Context(), "npm", append(args, "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--prefer-offline")...)
		command.Dir, command.Stderr = project.Dir, &stderr
		output, err := command.Output()
		if err != nil {
			testenv.Missing(t, "npm could not fetch public packages; check its registry with `npm ping`: %v\n%s", err, &stderr)
		}
		return string(output)
	}
	public("install", "--package-lock-only", "--before=2025-01-01")
	specs := map[string]bool{}
	for folder, entry := range npmLocked(t, project) {
		specs[npmNameOf(folder)+"@"+entry.Version] = true
	}
	public(append([]string{"pack", "--silent"}, slices.Sorted(maps.Keys(specs))...)...)
	tarballs = map[string]string{}
	for spec := range specs {
		tarballs[spec] = project.Read(strings.NewReplacer("@", "-", "/", "-").Replace(strings.TrimPrefix(spec, "@")) + ".tgz")
	}
	return tarballs
}

func TestNPMPublicTree(t *testing.T) {
	t.Parallel()
	registry := testenv.Start(t, testenv.Options{Binary: true})
	files := npmProject("app", "1.0.0", `"express":"4.21.2","@babel/code-frame":"7.26.2"`,
		`typeof require("express")().listen + " " + typeof require("@babel/code-frame").codeFrameColumns`)
	source := npmShell(t, registry).In("source", files)
	tarballs := npmFetchTree(t, source)

	// One npm process for each would take minutes, so npm's own library publishes them.
	npm := testenv.Program(t, "npm", "apt-get install npm")
	source.In("", map[string]string{"republish.js": `
		const fs = require("fs"), [npm, registry, token] = process.argv.slice(2)
		const load = require("module").createRequire(fs.realpathSync(npm))
		;(async () => {
			for (const file of fs.readdirSync(".").filter(name => name.endsWith(".tgz"))) {
				const manifest = await load("pacote").manifest("./" + file, {fullMetadata: true, fullReadJson: true})
				delete manifest.tag
				await load("libnpmpublish").publish(manifest, fs.readFileSync(file), {registry, forceAuth: {token}})
			}
		})()`}).Run("node", "republish.js", npm, registry.URL+npmPath, testenv.AdminToken)

	app := npmShell(t, registry).In("app", files)
	app.Run("npm", "install", "--ignore-scripts")
	testenv.Equal(t, "the installed program", app.Run("node", "-p", `require("./")`), "function function\n")
	installed := map[string]bool{}
	for folder, entry := range npmLocked(t, app) {
		spec := npmNameOf(folder) + "@" + entry.Version
		installed[spec] = true
		sum := sha512.Sum512([]byte(tarballs[spec]))
		testenv.Equal(t, spec+"'s integrity", entry.Integrity, "sha512-"+base64.StdEncoding.EncodeToString(sum[:]))
		local, ours := strings.CutPrefix(entry.Resolved, registry.URL)
		if !ours || string(registry.Do(t, http.MethodGet, local, nil).Body) != tarballs[spec] {
			t.Errorf("%s came from %s, which is not its tarball in Stowage", spec, entry.Resolved)
		}
		for name, content := range npmUnpack(t, tarballs[spec]) {
			if app.Read(path.Join(folder, name)) != content {
				t.Errorf("%s of %s differs from the public one", name, spec)
			}
		}
	}
	testenv.Equal(t, "packages installed", slices.Sorted(maps.Keys(installed)), slices.Sorted(maps.Keys(tarballs)))
	if t.Logf("%d packages", len(installed)); len(installed) < 50 {
		t.Error("the tree has fewer than 50 packages")
	}
}

func TestNPMFiveThousandVersions(t *testing.T) {
	t.Parallel()
	registry := testenv.Start(t, testenv.Options{Binary: true})
	npmPublish(t, registry, "many", "0.0.0", []byte("filler"), fmt.Sprintf(`"description":"%01000d",`, 0), "latest")
	// Copying that version's rows takes a moment, and as many publishes half a minute.
	testenv.Column[string](t, registry.DatabaseURL(), `
		WITH copies AS (
			INSERT INTO versions (namespace_id, package_id, name, alias, sort_key, metadata, description, keywords,
				deprecation, publisher, created_revision, changed_revision, published_at)
			SELECT namespace_id, package_id, '0.0.' || patch, alias, overlay(sort_key PLACING int8send(patch) FROM 17), metadata,
				description, keywords, deprecation, publisher, created_revision, changed_revision, published_at
			FROM versions, generate_series(1::bigint, 4999) patch RETURNING id, name
		), tarballs AS (
			INSERT INTO files (namespace_id, package_id, repository_id, version_id, name, sha256, media_type, build_group,
				metadata, counts_as_download, outlives_version, created_at)
			SELECT namespace_id, package_id, repository_id, copies.id, 'many-' || copies.name || '.tgz', sha256, media_type,
				build_group, metadata, counts_as_download, outlives_version, created_at
			FROM files, copies
		), usage AS (
			INSERT INTO usage_journal (namespace_id, scope_id, versions, bytes, metadata_bytes, at)
			SELECT p.namespace_id, unnest(ARRAY[p.namespace_id, repository_id]), 4999, 0, 4999 * version_bytes(v), now()
			FROM packages p, versions v
		)
		UPDATE packages SET version_count = 5000 RETURNING name`)

	author := npmShell(t, registry).In("many", npmProject("many", "1.0.0", "", `"newest"`))
	author.Run("npm", "publish")
	author.Run("npm", "deprecate", "many@0", "old")
	app := npmShell(t, registry).In("app", map[string]string{"package.json": "{}"})
	app.Run("npm", "install", "many@^1")
	testenv.Equal(t, "the installed program", app.Run("node", "-p", `require("many")`), "newest\n")
	packument := registry.Do(t, http.MethodGet, npmPath+"many", nil).Want(http.StatusOK)
	testenv.Equal(t, "versions", len(testenv.JSON[struct{ Versions map[string]struct{} }](packument).Versions), 5001)
	testenv.Equal(t, "deprecated versions", bytes.Count(packument.Body, []byte(`"deprecated":"old"`)), 5000)
}

func BenchmarkNPMTenLargePublishes(b *testing.B) {
	const publishes, size, limitMiB = 10, 30 << 20, 150
	registry := testenv.Start(b, testenv.Options{Binary: true})
	b.SetBytes(publishes * size)
	var sent int64
	for b.Loop() {
		b.StopTimer()
		documents := map[string]io.Reader{}
		for range publishes {
			sent++
			name := fmt.Sprint("large", sent)
			documents[name] = npmDocument(name, "1.0.0", testenv.Bytes(name, size), "", "latest")
		}
		b.StartTimer()
		var group errgroup.Group
		for name, document := range documents {
			group.Go(func() error {
				reply, err := registry.Try(b, http.MethodPut, npmPath+name, document)
				if err == nil && reply.StatusCode != http.StatusCreated {
					err = fmt.Errorf("publish %s: %s %s", name, reply.Status, reply.Body)
				}
				return err
			})
		}
		testenv.Check(b, group.Wait())
	}
	testenv.Equal(b, "stored", registry.Stored(b, "main/npm"), [2]int64{sent, sent * size})
	peak := registry.Process.PeakMemory(b)
	if b.ReportMetric(peak, "peak-MiB"); peak > limitMiB {
		b.Fatalf("the server peaked at %.0f MiB resident, above %d", peak, limitMiB)
	}
}
