package lifecycle_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	repositories "github.com/stowage-registry/stowage/backend/repository"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

// stress is users who all work on the same few images, and so on the same blobs.
type stress struct {
	*Registry
	t    *testing.T
	done struct{ pushes, mounts, deletes, restores, purges atomic.Int64 }
}

var (
	stressRepositories = []string{"main/oci", "main/mirror"}
	stressImages       = [][]string{{"a", "b"}, {"a", "c"}, {"b", "d"}, {"e", "c"}}
)

// try accepts only the refusals that losing a race explains.
func (s *stress) try(method, path string, body []byte) bool {
	reply, err := s.Try(s.t, method, path, bytes.NewReader(body))
	switch {
	case err != nil:
		s.t.Errorf("%s %s: %v", method, path, err)
	case reply.StatusCode < 300:
		return method != http.MethodPost || reply.StatusCode == http.StatusCreated
	case !slices.Contains([]int{404, 409}, reply.StatusCode) && !bytes.Contains(reply.Body, []byte("MANIFEST_BLOB_UNKNOWN")):
		s.t.Errorf("%s %s: %d %s", method, path, reply.StatusCode, reply.Body)
	}
	return false
}

func (s *stress) call(err error, done *atomic.Int64) {
	lostRaces := []string{"NOT_FOUND", "REPOSITORY_NOT_FOUND", "IN_USE"}
	if err == nil {
		done.Add(1)
	} else if !slices.Contains(lostRaces, strings.TrimPrefix(client.ErrorInfo(err).GetReason().String(), "ERROR_REASON_")) {
		s.t.Error(err)
	}
}

func (s *stress) step(random *rand.Rand) {
	ctx, repository, pkg := s.t.Context(), stressRepositories[random.IntN(2)], fmt.Sprint("p", random.IntN(2))
	root, layers := "/v2/"+repository+"/"+pkg, stressImages[random.IntN(len(stressImages))]
	document := manifest(nil, layers...)
	switch choice := random.IntN(20); {
	case choice < 6:
		for _, name := range layers {
			digest := Digest(layer(name))
			switch {
			case s.try("HEAD", root+"/blobs/"+digest, nil):
			case errorOf(s.Admin.Blobs.MountBlob(ctx, &v1.MountBlobRequest{Repository: repository, Package: pkg, Digest: digest})) == nil:
				s.done.mounts.Add(1)
			default:
				s.try("POST", root+"/blobs/uploads/?digest="+digest, layer(name))
			}
		}
		if s.try("PUT", root+"/manifests/"+Digest(document), document) {
			s.done.pushes.Add(1)
		}
	case choice < 12:
		if s.try("DELETE", root+"/manifests/"+Digest(document), nil) {
			s.done.deletes.Add(1)
		}
	case choice < 14:
		s.call(errorOf(s.Admin.Catalog.DeletePackage(ctx, &v1.DeletePackageRequest{Repository: repository, Package: pkg})), &s.done.deletes)
	case choice < 15:
		s.try("DELETE", root+"/blobs/"+Digest(layer(layers[0])), nil)
	case choice < 18:
		s.call(errorOf(s.Admin.Lifecycle.RestorePackage(ctx, &v1.RestorePackageRequest{Repository: repository, Package: pkg, AllVersions: true})), &s.done.restores)
	default:
		purged, _, err := s.Backend.Catalog.Purge(ctx, repositories.Extent{}, s.Backend.Lifecycle.Clock.Now(), s.Backend.Policy.RecordBlockedDigests)
		Equal(s.t, "error of a purge", err, nil)
		s.done.purges.Add(purged.Versions)
	}
}

// churnRepository deletes a repository under the users' feet, and brings it back
// unless a purge has got there first.
func (s *stress) churnRepository() {
	ctx, name := s.t.Context(), stressRepositories[1]
	s.call(errorOf(s.Admin.Repositories.DeleteRepository(ctx, &v1.DeleteRepositoryRequest{Repository: name, Destructive: true})), &s.done.deletes)
	if errorOf(s.Admin.Lifecycle.RestoreRepository(ctx, &v1.RestoreRepositoryRequest{Repository: name})) != nil {
		s.call(errorOf(s.Admin.Repositories.CreateRepository(ctx, &v1.CreateRepositoryRequest{Repository: name, Format: v1.Format_FORMAT_OCI})), new(atomic.Int64))
	}
}

// wantLiveVersionsWhole pulls every image that is offered.
func (s *stress) wantLiveVersionsWhole() {
	for _, repository := range stressRepositories {
		for i := range 2 * len(stressImages) {
			root, layers := fmt.Sprint("/v2/", repository, "/p", i%2), stressImages[i/2]
			if s.Do(s.t, "GET", root+"/manifests/"+Digest(manifest(nil, layers...)), nil).StatusCode == http.StatusNotFound {
				continue
			}
			for _, name := range layers {
				Equal(s.t, "layer", Digest(s.Do(s.t, "GET", root+"/blobs/"+Digest(layer(name)), nil).Want(200).Body), Digest(layer(name)))
			}
		}
	}
}

func TestEverythingAtOnceLosesNothingAndLeaksNothing(t *testing.T) {
	t.Parallel()
	s := &stress{Registry: Start(t, Options{Settings: Settings{"gc_grace": "0s", "drain_interval": "200ms", "lifecycle_interval": "200ms"}}), t: t}
	s.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: stressRepositories[1], Format: v1.Format_FORMAT_OCI})
	for round := range uint64(5) {
		var users, collectors sync.WaitGroup
		for user := range uint64(6) {
			users.Go(func() {
				random := rand.New(rand.NewPCG(round, user))
				for step := range 30 {
					if s.step(random); user == 0 && step%10 == 5 {
						s.churnRepository()
					}
				}
			})
		}
		busy, rest := context.WithCancel(t.Context())
		collectors.Go(func() {
			for busy.Err() == nil {
				Equal(t, "error of a collection", errorOf(s.Backend.Lifecycle.CollectDue(t.Context())), nil)
			}
		})
		sweep := Must(s.Admin.Lifecycle.CollectGarbage(t.Context(), &v1.CollectGarbageRequest{}))(t)
		users.Wait()
		rest()
		collectors.Wait()
		s.Finish(t, sweep)

		s.wantLiveVersionsWhole()
		Equal(t, "damaged blobs, the trash's included", s.Verify(t, true).GetDamagedBlobs(), 0)
		Equal(t, "drift", Must(s.Admin.Usage.ReconcileNamespace(t.Context(), &v1.ReconcileNamespaceRequest{Namespace: "main"}))(t), &v1.ReconcileNamespaceResponse{})
	}
	s.EmptyTrash(t, "main")
	s.Collect(t, false)
	s.WantOnlyReferenced(t)
	s.wantLiveVersionsWhole()
	d := &s.done
	if done := []int64{d.pushes.Load(), d.mounts.Load(), d.deletes.Load(), d.restores.Load(), d.purges.Load()}; slices.Min(done) < 5 {
		t.Errorf("pushes, mounts, deletes, restores and purges were %v, which proves little", done)
	}
}
