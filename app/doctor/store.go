package doctor

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/blobstore"
)

const sampleBytes = 64 << 10

// exerciseStore reports whether the store can be written and read at all.
func (e *checker) exerciseStore(ctx context.Context, store blobstore.Store) bool {
	small, large := blobstore.Key(uuid.New()), blobstore.Key(uuid.New())
	sample := make([]byte, sampleBytes)
	rand.Read(sample)
	var object string

	if !e.check(ctx, "store write",
		"check the bucket's name, region, endpoint and path_style, and allow s3:PutObject or storage.objects.create; on a disk, check its owner and min_free_space",
		func(ctx context.Context) (_ string, err error) {
			object, _, err = write(ctx, store, small, sample, false)
			return "wrote an object", err
		}) {
		return false
	}
	readable := e.check(ctx, "store read", "allow s3:GetObject or storage.objects.get, and decryption if there is a KMS key",
		func(ctx context.Context) (string, error) {
			return "read a range of it", expect(ctx, store, object, 100, sample[100:])
		})
	if signer, ok := store.(blobstore.Signer); ok && e.settings.StorageRedirects {
		e.check(ctx, "store redirect", "on GCS, signing needs a service account's key or iam.serviceAccounts.signBlob; or turn storage_redirects off",
			func(ctx context.Context) (string, error) {
				return "fetched a signed URL", e.fetchSigned(ctx, signer, object)
			})
	}
	e.check(ctx, "store multipart", "the service must support multipart uploads or compose, and spool_dir must have room for one part",
		func(ctx context.Context) (string, error) {
			joined, size, err := write(ctx, store, large, sample, true)
			if err != nil {
				return "", err
			}
			return "joined two parts", expect(ctx, store, joined, size-sampleBytes, sample)
		})
	e.check(ctx, "store list", "allow s3:ListBucket and s3:ListBucketMultipartUploads, the second for the whole bucket, or storage.objects.list",
		func(ctx context.Context) (string, error) {
			return "listed objects and unfinished uploads", expectListed(ctx, store, blobstore.Entry{Key: small, Name: object, Size: sampleBytes})
		})
	e.check(ctx, "store delete",
		"allow s3:DeleteObject, s3:ListBucket, s3:ListBucketMultipartUploads and s3:AbortMultipartUpload, or storage.objects.delete and storage.objects.list",
		func(ctx context.Context) (string, error) {
			if err := errors.Join(store.Delete(ctx, small, ""), store.Delete(ctx, large, "")); err != nil {
				return "", err
			}
			if err := expect(ctx, store, object, 0, sample); !errors.Is(err, blobstore.ErrNotFound) {
				return "", cmp.Or(err, errors.New("a deleted object can still be read"))
			}
			return "deleted both, and they read as missing", nil
		})
	return readable
}

// write stores the sample, if asked after a whole part of filler.
func write(ctx context.Context, store blobstore.Store, key blobstore.Key, sample []byte, afterPart bool) (object string, size int64, err error) {
	upload := blobstore.Upload{Key: key, Generation: 1}
	writer, err := store.Append(ctx, upload)
	if err != nil {
		return "", 0, err
	}
	defer writer.Close()
	if afterPart {
		if upload.Size, err = io.CopyN(writer, rand.Reader, writer.SaveEvery()); err != nil {
			return "", 0, err
		}
		if _, err := writer.Save(blobstore.Checkpoint); err != nil {
			return "", 0, err
		}
	}
	if _, err := writer.Write(sample); err != nil {
		return "", 0, err
	}
	if upload.State, err = writer.Save(blobstore.Finish); err != nil {
		return "", 0, err
	}
	upload.Size += int64(len(sample))
	object, err = store.Complete(ctx, upload)
	return object, upload.Size, err
}

func expect(ctx context.Context, store blobstore.Store, object string, offset int64, want []byte) error {
	body, err := store.Open(ctx, object, offset, int64(len(want)))
	if err != nil {
		return err
	}
	defer body.Close()
	got, err := io.ReadAll(body)
	if err == nil && !bytes.Equal(got, want) {
		err = errors.New("the store returned other bytes than it was given")
	}
	return err
}

func expectListed(ctx context.Context, store blobstore.Store, want blobstore.Entry) error {
	justBefore := want.Name[:len(want.Name)-1]
	entries, _, err := store.List(ctx, justBefore)
	if err != nil {
		return err
	}
	if len(entries) == 0 || entries[0] != want {
		return errors.New("a listing that starts at a new object does not show it first")
	}
	_, err = store.Unfinished(ctx)
	return err
}

func (e *checker) fetchSigned(ctx context.Context, signer blobstore.Signer, object string) error {
	signed, err := signer.SignedURL(ctx, object, e.settings.SignedURLTTL)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, signed, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("a signed URL on %s answered %s", request.URL.Host, response.Status)
	}
	return nil
}
