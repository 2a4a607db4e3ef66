package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stowage-registry/stowage/app/localpg"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

// artifact is one publish, in any format, of content that follows from its number.
type artifact interface {
	// publish returns false unless the registry acknowledged all of it.
	publish(tb testing.TB, r *Registry) bool
	// visible says whether the registry offers it, and fails the test if it
	// offers less than the whole.
	visible(tb testing.TB, r *Registry) bool
	// sample is one of its files.
	sample() (path string, content []byte)
}

func artifactNumber(n int) artifact {
	return []artifact{npmVersion(n), mavenJar(n), ociImage(n)}[n%3]
}

// payload is sometimes small enough for a row, and sometimes not.
func payload(n, part int) []byte { return Bytes(fmt.Sprint(n, "/", part), 1+(n*7919+part)%60_000) }

func accepted(tb testing.TB, r *Registry, method, path string, body []byte) bool {
	reply, err := r.Try(tb, method, path, bytes.NewReader(body))
	return err == nil && reply.StatusCode == http.StatusCreated
}

func wantWhole(tb testing.TB, r *Registry, path string, content []byte) {
	tb.Helper()
	Equal(tb, "digest of "+path, Digest(r.Do(tb, "GET", path, nil).Want(200).Body), Digest(content))
}

type npmVersion int

func plainPublish(name, version string, tarball []byte) []byte {
	return fmt.Appendf(nil, `{"name":%q,"versions":{%q:{}},"_attachments":{"a.tgz":{"data":%q}}}`, name, version, base64.StdEncoding.EncodeToString(tarball))
}

func (n npmVersion) publish(tb testing.TB, r *Registry) bool {
	return accepted(tb, r, "PUT", "/npm/main/npm/p", plainPublish("p", fmt.Sprintf("1.0.%d", n), payload(int(n), 0)))
}

func (n npmVersion) sample() (string, []byte) {
	return fmt.Sprintf("/npm/main/npm/p/-/p-1.0.%d.tgz", n), payload(int(n), 0)
}

func (n npmVersion) visible(tb testing.TB, r *Registry) bool {
	tarball, content := n.sample()
	listed := bytes.Contains(r.Do(tb, "GET", "/npm/main/npm/p", nil).Body, []byte(tarball))
	if listed {
		wantWhole(tb, r, tarball, content)
	} else {
		r.Do(tb, "GET", tarball, nil).Want(404)
	}
	return listed
}

type mavenJar int

func (n mavenJar) path() string { return fmt.Sprintf("/maven/main/maven/g/a/%d/a-%[1]d.jar", int(n)) }

func (n mavenJar) sample() (string, []byte) { return n.path(), payload(int(n), 0) }

func (n mavenJar) publish(tb testing.TB, r *Registry) bool {
	return accepted(tb, r, "PUT", n.path(), payload(int(n), 0))
}

func (n mavenJar) visible(tb testing.TB, r *Registry) bool {
	if r.Do(tb, "HEAD", n.path(), nil).StatusCode == http.StatusNotFound {
		return false
	}
	wantWhole(tb, r, n.path(), payload(int(n), 0))
	return true
}

type ociImage int

func (n ociImage) manifest() []byte {
	describe := func(part int) string {
		return fmt.Sprintf(`{"mediaType":"application/octet-stream","digest":%q,"size":%d}`, Digest(payload(int(n), part)), len(payload(int(n), part)))
	}
	return fmt.Appendf(nil, `{"schemaVersion":2,"config":%s,"layers":[%s,%s]}`, describe(0), describe(1), describe(2))
}

func (n ociImage) sample() (string, []byte) {
	return "/v2/main/oci/app/blobs/" + Digest(payload(int(n), 1)), payload(int(n), 1)
}

func (n ociImage) publish(tb testing.TB, r *Registry) bool {
	for part := range 3 {
		if content := payload(int(n), part); !accepted(tb, r, "POST", "/v2/main/oci/app/blobs/uploads/?digest="+Digest(content), content) {
			return false
		}
	}
	return accepted(tb, r, "PUT", fmt.Sprintf("/v2/main/oci/app/manifests/t%d", n), n.manifest())
}

func (n ociImage) visible(tb testing.TB, r *Registry) bool {
	tag := fmt.Sprintf("/v2/main/oci/app/manifests/t%d", n)
	if r.Do(tb, "HEAD", tag, nil).StatusCode == http.StatusNotFound {
		r.Do(tb, "HEAD", "/v2/main/oci/app/manifests/"+Digest(n.manifest()), nil).Want(404)
		return false
	}
	wantWhole(tb, r, tag, n.manifest())
	for part := range 3 {
		wantWhole(tb, r, "/v2/main/oci/app/blobs/"+Digest(payload(int(n), part)), payload(int(n), part))
	}
	return true
}

func TestKillDuringPublishes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var mu sync.Mutex
	var acknowledged []bool
	for round := range 3 {
		e := serveEmbedded(t, dir)
		successes := make(chan struct{}, 10_000)
		var publishers sync.WaitGroup
		for range 8 {
			publishers.Go(func() {
				for ok := true; ok; {
					mu.Lock()
					n := len(acknowledged)
					acknowledged = append(acknowledged, false)
					mu.Unlock()
					ok = artifactNumber(n).publish(t, e.Registry)
					mu.Lock()
					acknowledged[n] = ok
					mu.Unlock()
					successes <- struct{}{}
				}
			})
		}
		for range 40 {
			<-successes
		}
		// Once, the database dies in the same instant.
		if postmaster := e.postmaster(t); round == 1 {
			Check(t, syscall.Kill(postmaster, syscall.SIGKILL))
		}
		_ = e.Process.Signal(syscall.SIGKILL)
		publishers.Wait()
	}

	e := serveEmbedded(t, dir)
	for n, wasAcknowledged := range acknowledged {
		if !artifactNumber(n).visible(t, e.Registry) && wasAcknowledged {
			t.Errorf("%T %d was acknowledged and is gone", artifactNumber(n), n)
		}
		if !wasAcknowledged && !artifactNumber(n).publish(t, e.Registry) {
			t.Errorf("%T %d cannot be published again", artifactNumber(n), n)
		}
	}
	url, _ := localpg.RunningURL(t.Context(), filepath.Join(dir, "postgres"))
	CheckBooks(t, url)
}

// smallDisk mounts a file system of this size.
func smallDisk(t *testing.T, size string) string {
	t.Helper()
	dir := t.TempDir()
	if output, err := exec.CommandContext(t.Context(), "mount", "-t", "tmpfs", "-o", "size="+size, "tmpfs", dir).CombinedOutput(); err != nil {
		Missing(t, "mounting a small disk needs root on Linux: %s", output)
	}
	t.Cleanup(func() { Check(t, exec.CommandContext(context.Background(), "umount", "-l", dir).Run()) })
	return dir
}

func TestAFullDisk(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *Registry{
		"the store's, to its last byte": func(t *testing.T) *Registry {
			return Start(t, Options{Binary: true, Settings: Settings{"storage_url": "file://" + smallDisk(t, "24m"), "min_free_space": "0"}})
		},
		"the one with the embedded database": func(t *testing.T) *Registry { return serveEmbedded(t, smallDisk(t, "80m")).Registry },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t)
			publishSome := func(from int) {
				for n := from; n < from+3; n++ {
					if !artifactNumber(n).publish(t, r) {
						t.Fatalf("artifact %d was refused", n)
					}
				}
			}
			publishSome(3)

			huge := Bytes("huge", 60<<20)
			r.Do(t, "PUT", "/npm/main/npm/huge", plainPublish("huge", "1.0.0", huge)).Want(507, `{"error":"the registry's disk is full`)
			r.Do(t, "PUT", anyJar, huge).Want(507, "disk is full")
			r.Do(t, "POST", "/v2/main/oci/app/blobs/uploads/?digest="+Digest(huge), huge).Want(507, `{"errors":[`, "disk is full")
			for _, path := range []string{"/npm/main/npm/huge", anyJar, "/v2/main/oci/app/blobs/" + Digest(huge)} {
				r.Do(t, "GET", path, nil).Want(404)
			}

			publishSome(6)
			for n := 3; n < 9; n++ {
				if !artifactNumber(n).visible(t, r) {
					t.Errorf("artifact %d is gone", n)
				}
			}
		})
	}
}
