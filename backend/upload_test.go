package backend_test

import (
	"bytes"
	"context"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/uuid"
	"github.com/jonboulle/clockwork"

	"github.com/stowage-registry/stowage/backend/jobs"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func begin(t *testing.T, api *client.Client) string {
	t.Helper()
	return Must(api.Uploads.BeginUpload(t.Context(), header(repo)))(t).GetUpload().GetId()
}

func writeAt(t *testing.T, api *client.Client, id string, offset int, body io.Reader, commit *v1.UploadCommit) error {
	resume := &v1.WriteUploadHeader{Repository: repo, UploadId: id, Source: apiSource, Offset: new(int64(offset))}
	return errorOf(api.Write(t.Context(), resume, body, commit))
}

func commit(t *testing.T, api *client.Client, id string, how *v1.UploadCommit) error {
	return errorOf(api.Uploads.CommitUpload(t.Context(), &v1.CommitUploadRequest{Repository: repo, UploadId: id, Commit: how}))
}

func getUpload(t *testing.T, api *client.Client, id string) (*v1.Upload, error) {
	found, err := api.Uploads.GetUpload(t.Context(), &v1.GetUploadRequest{Repository: repo, UploadId: id})
	return found.GetUpload(), err
}

func TestASessionResumesOnAnyReplica(t *testing.T) {
	t.Parallel()
	EachTransport(t, Options{}, func(t *testing.T, r *Registry) {
		replicas := []*client.Client{r.Admin, Start(t, Options{Settings: r.Settings}).Admin}
		// The cuts lie on both sides of the size at which a blob leaves its row.
		for _, cuts := range [][]int{{0}, {1}, {100, 8192}, {8191, 8193}, {8192, 8192, 8193}, {5, 9000, large}} {
			version, content := fmt.Sprint(cuts), Bytes(fmt.Sprint(cuts), cuts[len(cuts)-1])
			id, offset := begin(t, r.Admin), 0
			for i, cut := range cuts {
				Check(t, writeAt(t, replicas[i%2], id, offset, bytes.NewReader(content[offset:cut]), nil))
				offset = cut
			}
			how := oneFile("p", version)
			how.Expected = &v1.Checksums{Sha256: Digest(content)[7:], Sha512: fmt.Sprintf("%x", sha512.Sum512(content))}
			Check(t, commit(t, replicas[1], id, how))
			Check(t, commit(t, replicas[0], id, how))
			wantContent(t, r.Admin, repo, byVersion("p", version), content)
		}
		Equal(t, "objects", len(storedObjects(t, r)), 3)
	})
}

func TestABrokenStreamKeepsTheDurableOffset(t *testing.T) {
	t.Parallel()
	EachTransport(t, Options{}, func(t *testing.T, r *Registry) {
		content, id, cut := Bytes("broken", 3*large), begin(t, r.Admin), errors.New("cut")
		Check(t, writeAt(t, r.Admin, id, 0, bytes.NewReader(content[:large]), nil))
		garbage := io.MultiReader(bytes.NewReader(Bytes("garbage", large)), iotest.ErrReader(cut))
		if err := writeAt(t, r.Admin, id, large, garbage, oneFile("p", "1")); !errors.Is(err, cut) {
			t.Fatalf("got %v, want the reader's error", err)
		}
		wantReason(t, errorOf(read(t, r.Admin, repo, byVersion("p", "1"))), "NOT_FOUND")

		err := writeAt(t, r.Admin, id, 2*large, bytes.NewReader(content[2*large:]), nil)
		wantReason(t, err, "OFFSET_MISMATCH")
		Equal(t, "expected offset", client.ErrorInfo(err).GetExpectedOffset(), large)
		Check(t, writeAt(t, r.Admin, id, large, bytes.NewReader(content[large:]), oneFile("p", "1")))
		wantContent(t, r.Admin, repo, byVersion("p", "1"), content)
	})
}

func TestTheEndOfAStreamCommitsNothing(t *testing.T) {
	t.Parallel()
	EachTransport(t, Options{}, func(t *testing.T, r *Registry) {
		stream := Must(r.Admin.Uploads.PutUpload(t.Context()))(t)
		Check(t, stream.Send(&v1.PutUploadRequest{Part: &v1.PutUploadRequest_Header{Header: header(repo)}}))
		Check(t, stream.Send(&v1.PutUploadRequest{Part: &v1.PutUploadRequest_Chunk{Chunk: Bytes("half", large)}}))
		wantReason(t, errorOf(stream.CloseAndReceive()), "TRUNCATED")
		Equal(t, "sessions", Column[int](t, r.DatabaseURL(), `SELECT count(*) FROM uploads`), []int{0})
		awaitObjects(t, r, 0)
	})
}

func TestAStalledWriterCannotHarmItsSuccessor(t *testing.T) {
	t.Parallel()
	EachTransport(t, Options{}, func(t *testing.T, r *Registry) {
		content, id := Bytes("winner", large), begin(t, r.Admin)
		body, stalled := io.Pipe()
		verdict := make(chan error)
		go func() { verdict <- writeAt(t, r.Admin, id, 0, body, nil) }()
		Must(stalled.Write(Bytes("loser", large)))(t)
		awaitObjects(t, r, 1)

		Check(t, writeAt(t, r.Admin, id, 0, bytes.NewReader(content), oneFile("p", "1")))
		go func() {
			_, _ = stalled.Write(Bytes("late", large))
			_ = stalled.Close()
		}()
		wantReason(t, <-verdict, "CONCURRENT_CHANGE")
		_ = body.Close()
		wantContent(t, r.Admin, repo, byVersion("p", "1"), content)
	})
}

func awaitBlockedPublish(t *testing.T, r *Registry) {
	t.Helper()
	Eventually(t, "the publish waits for its package", func() bool {
		return len(Column[int](t, r.DatabaseURL(), `SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)) > 0
	})
}

func TestAWriterThatGivesUpAsItPublishesKeepsItsBytes(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	Must(r.Admin.Put(t.Context(), header(repo), bytes.NewReader(nil), oneFile("p", "0")))(t)
	content, id, verdict := Bytes("impatient", large), begin(t, r.Admin), make(chan error)
	release := Hold(t, r.DatabaseURL(), `SELECT FROM packages FOR UPDATE`)
	ctx, giveUp := context.WithCancel(t.Context())
	go func() {
		resume := &v1.WriteUploadHeader{Repository: repo, UploadId: id, Source: apiSource}
		verdict <- errorOf(r.Admin.Write(ctx, resume, bytes.NewReader(content), oneFile("p", "1")))
	}()
	awaitBlockedPublish(t, r)
	giveUp()
	Equal(t, "the call fails", <-verdict != nil, true)
	release()
	Eventually(t, "the session has every byte", func() bool { return Must(getUpload(t, r.Admin, id))(t).GetOffset() == large })
	Check(t, commit(t, r.Admin, id, oneFile("p", "1")))
	wantContent(t, r.Admin, repo, byVersion("p", "1"), content)
}

func TestAWriterThatIsOvertakenAsItPublishesPublishesNothing(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	Must(r.Admin.Put(t.Context(), header(repo), bytes.NewReader(nil), oneFile("p", "0")))(t)
	content, id, verdict := Bytes("winner", large), begin(t, r.Admin), make(chan error)
	release := Hold(t, r.DatabaseURL(), `SELECT FROM packages FOR UPDATE`)
	go func() {
		verdict <- writeAt(t, r.Admin, id, 0, bytes.NewReader(Bytes("loser", large)), oneFile("p", "1"))
	}()
	awaitBlockedPublish(t, r)
	Check(t, writeAt(t, r.Admin, id, 0, bytes.NewReader(content[:large-1]), nil))
	release()
	wantReason(t, <-verdict, "CONCURRENT_CHANGE")
	wantReason(t, errorOf(read(t, r.Admin, repo, byVersion("p", "1"))), "NOT_FOUND")
	Check(t, writeAt(t, r.Admin, id, large-1, bytes.NewReader(content[large-1:]), oneFile("p", "1")))
	wantContent(t, r.Admin, repo, byVersion("p", "1"), content)
}

func TestACommitThatCameWithTheBytesCanBeRepeatedWithoutThem(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	first, second := Bytes("first", large), Bytes("second", large)
	expecting := func(content []byte, version string) *v1.UploadCommit {
		how := oneFile("p", version)
		how.Expected, how.ExpectedSize = &v1.Checksums{Sha256: Digest(content)[7:]}, new(int64(len(content)))
		return how
	}
	accepted, refused := begin(t, r.Admin), begin(t, r.Admin)
	Check(t, writeAt(t, r.Admin, accepted, 0, bytes.NewReader(first), expecting(first, "1")))
	Check(t, commit(t, r.Admin, accepted, expecting(first, "1")))
	wantReason(t, writeAt(t, r.Admin, refused, 0, bytes.NewReader(second), expecting(second, "1")), "VERSION_CONFLICT")
	Check(t, commit(t, r.Admin, refused, expecting(second, "2")))
	wantContent(t, r.Admin, repo, byVersion("p", "1"), first)
	wantContent(t, r.Admin, repo, byVersion("p", "2"), second)
	for _, object := range storedObjects(t, r) {
		Equal(t, "the mode of a published file", Must(os.Stat(object))(t).Mode().Perm(), 0o400)
	}
}

func TestAWrongCommitLosesNothing(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	content, id := Bytes("right", large), begin(t, r.Admin)
	Check(t, writeAt(t, r.Admin, id, 0, bytes.NewReader(content), nil))
	for _, wrong := range []struct {
		reason string
		how    *v1.UploadCommit
	}{
		{"CHECKSUM_MISMATCH", &v1.UploadCommit{Expected: &v1.Checksums{Sha256: Digest(nil)[7:]}}},
		{"SIZE_MISMATCH", &v1.UploadCommit{ExpectedSize: new(int64(1))}},
		{"INVALID_ARGUMENT", &v1.UploadCommit{Expected: &v1.Checksums{Md5: "xyz"}}},
		{"INVALID_NAME", oneFile("a/../b", "1")},
		{"CHECKSUM_MISMATCH", &v1.UploadCommit{Expected: &v1.Checksums{Sha512: fmt.Sprintf("%x", sha512.Sum512(nil))}}},
	} {
		wantReason(t, commit(t, r.Admin, id, wrong.how), wrong.reason)
	}
	how := oneFile("p", "1")
	Check(t, commit(t, r.Admin, id, how))
	how.Expected = &v1.Checksums{Sha512: fmt.Sprintf("%x", sha512.Sum512(nil))}
	wantReason(t, commit(t, r.Admin, id, how), "CHECKSUM_MISMATCH")
	wantContent(t, r.Admin, repo, byVersion("p", "1"), content)
}

func TestASessionBelongsToItsPrincipalAndRepository(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	sealed := Must(r.Admin.Put(t.Context(), header(repo), bytes.NewReader(Bytes("mine", large)), nil))(t).GetId()
	other := r.Client(t, r.Token(t, "other", "admin:main"))
	wantReason(t, errorOf(getUpload(t, other, sealed)), "UPLOAD_NOT_FOUND")
	wantReason(t, writeAt(t, other, begin(t, r.Admin), 0, bytes.NewReader(nil), nil), "UPLOAD_NOT_FOUND")

	publishFrom := func(api *client.Client, repository, pkg string) error {
		publication := oneFile(pkg, "1").GetPublication()
		publication.Files[0].Source = &v1.FileSpec_UploadId{UploadId: sealed}
		return errorOf(api.Catalog.PublishVersion(t.Context(), &v1.PublishVersionRequest{Repository: repository, Publication: publication}))
	}
	wantReason(t, publishFrom(other, repo, "p"), "UPLOAD_NOT_FOUND")
	wantReason(t, publishFrom(r.Admin, "main/npm", "p"), "UPLOAD_NOT_FOUND")
	Check(t, publishFrom(r.Admin, repo, "p"))
	Check(t, publishFrom(r.Admin, repo, "p"))
	wantReason(t, publishFrom(r.Admin, repo, "q"), "UPLOAD_NOT_FOUND")
	Equal(t, "stored", r.Stored(t, repo), [2]int64{1, large})
}

func TestNoJobDeletesWhatABlobOrASessionNames(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	content := Bytes("kept", large)
	published, open := begin(t, r.Admin), begin(t, r.Admin)
	Check(t, writeAt(t, r.Admin, published, 0, bytes.NewReader(content), oneFile("p", "1")))
	Check(t, writeAt(t, r.Admin, open, 0, bytes.NewReader(content), nil))
	Must(r.Admin.Uploads.AbortUpload(t.Context(), &v1.AbortUploadRequest{Repository: repo, UploadId: published}))(t)
	for _, id := range []string{published, open} {
		Check(t, r.Backend.Lifecycle.Objects.Delete(t.Context(), jobs.DeleteObject{Upload: uuid.MustParse(id)}))
	}
	Equal(t, "objects", len(storedObjects(t, r)), 2)

	// The second copy of the same bytes is the one to go.
	Check(t, commit(t, r.Admin, open, oneFile("p", "2")))
	awaitObjects(t, r, 1)
	wantContent(t, r.Admin, repo, byVersion("p", "2"), content)
}

func TestIdleSessionsExpire(t *testing.T) {
	t.Parallel()
	clock := clockwork.NewFakeClock()
	r := Start(t, Options{Clock: clock})
	content := Bytes("published", large)
	idle, slow, published := begin(t, r.Admin), begin(t, r.Admin), begin(t, r.Admin)
	Check(t, writeAt(t, r.Admin, idle, 0, bytes.NewReader(Bytes("idle", large)), nil))
	Check(t, writeAt(t, r.Admin, published, 0, bytes.NewReader(content[:large/2]), nil))
	Check(t, writeAt(t, r.Admin, published, large/2, bytes.NewReader(content[large/2:]), oneFile("p", "1")))
	Must(r.Admin.Put(t.Context(), header(repo), bytes.NewReader(Bytes("sealed", large)), nil))(t)

	clock.Advance(23 * time.Hour)
	Check(t, writeAt(t, r.Admin, slow, 0, bytes.NewReader(Bytes("slow", large)), nil))
	clock.Advance(2 * time.Hour)
	Check(t, r.Backend.Uploads.Expire(t.Context()))
	awaitObjects(t, r, 2)
	wantReason(t, errorOf(getUpload(t, r.Admin, idle)), "UPLOAD_NOT_FOUND")
	Equal(t, "offset of the slow one", Must(getUpload(t, r.Admin, slow))(t).GetOffset(), large)
	wantContent(t, r.Admin, repo, byVersion("p", "1"), content)
}

func TestUploadLimits(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{Settings: Settings{"max_blob_size": "1MiB", "max_open_uploads": "2", "max_package_versions": "2"}})
	wantReason(t, errorOf(r.Admin.Put(t.Context(), header(repo), Stream("endless"), nil)), "LIMIT_EXCEEDED", "max_blob_size")
	hinted := header(repo)
	hinted.SizeHint = 1<<20 + 1
	wantReason(t, errorOf(r.Admin.Uploads.BeginUpload(t.Context(), hinted)), "LIMIT_EXCEEDED", "max_blob_size")

	Check(t, publish(t, r.Admin, repo, "p", "1", Bytes("exact", 1<<20)))
	Check(t, publish(t, r.Admin, repo, "p", "2", nil))
	wantReason(t, publish(t, r.Admin, repo, "p", "3", nil), "LIMIT_EXCEEDED", "max_package_versions")

	begin(t, r.Admin)
	begin(t, r.Admin)
	wantReason(t, errorOf(r.Admin.Uploads.BeginUpload(t.Context(), header(repo))), "LIMIT_EXCEEDED", "max_open_uploads")
	begin(t, r.Client(t, r.Token(t, "other", "publisher:main")))

	for _, source := range []v1.AdmissionSource{0, 99, v1.AdmissionSource_ADMISSION_SOURCE_NPM_REBUILD, v1.AdmissionSource_ADMISSION_SOURCE_REMOTE_FILL} {
		wantReason(t, errorOf(r.Admin.Uploads.BeginUpload(t.Context(), &v1.BeginUploadRequest{Repository: repo, Source: source})), "INVALID_ARGUMENT", "source")
	}
}

func TestAFullGateShedsUploadsAndNothingElse(t *testing.T) {
	t.Parallel()
	EachTransport(t, Options{Settings: Settings{"max_concurrent_upload_sessions": "1", "upload_session_wait_timeout": "0s"}}, func(t *testing.T, r *Registry) {
		ready, shed := begin(t, r.Admin), begin(t, r.Admin)
		Check(t, writeAt(t, r.Admin, ready, 0, bytes.NewReader([]byte("ready")), nil))
		body, holder := io.Pipe()
		held := make(chan error)
		go func() { held <- errorOf(r.Admin.Put(t.Context(), header(repo), body, oneFile("p", "held"))) }()
		Must(holder.Write(Bytes("holder", large)))(t)
		awaitObjects(t, r, 1)

		err := writeAt(t, r.Admin, shed, 0, bytes.NewReader(Bytes("shed", 8<<20)), nil)
		wantReason(t, err, "BUSY")
		if client.ErrorInfo(err).GetRetryDelay().AsDuration() <= 0 {
			t.Errorf("%v has no retry delay", err)
		}
		Check(t, commit(t, r.Admin, ready, oneFile("p", "1")))
		wantContent(t, r.Admin, repo, byVersion("p", "1"), []byte("ready"))
		rebuild := Must(r.Admin.Catalog.StreamPackage(t.Context(), &v1.StreamPackageRequest{Repository: repo, Package: "p"}))(t)
		defer rebuild.Close()
		Must(rebuild.Receive())(t)

		Check(t, holder.Close())
		Check(t, <-held)
		Check(t, writeAt(t, r.Admin, shed, 0, bytes.NewReader([]byte("later")), oneFile("p", "2")))
	})
}

func TestALostOrShortObjectIsAnErrorAndNotAShortRead(t *testing.T) {
	t.Parallel()
	EachTransport(t, Options{}, func(t *testing.T, r *Registry) {
		content := Bytes("lost", large)
		r.Do(t, "PUT", "/maven/main/maven/g/a/1/a-1.jar", content).Want(201)
		object := storedObjects(t, r)[0]
		Check(t, os.Chmod(object, 0o600))
		Check(t, os.Truncate(object, large-1))
		if reply, err := r.Try(t, "GET", "/maven/main/maven/g/a/1/a-1.jar", nil); err == nil {
			reply.Want(500)
		}
		Check(t, os.Remove(object))
		r.Do(t, "GET", "/maven/main/maven/g/a/1/a-1.jar", nil).Want(500, "lost these bytes")
	})
}
