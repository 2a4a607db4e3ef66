package maven

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

const maxSidecarBytes = 4 << 10

// algorithm is a kind of checksum sidecar. Sidecars are never stored: an uploaded
// one is compared, and a requested one comes from the blob.
type algorithm struct {
	suffix string
	digits int
	wire   v1.ChecksumAlgorithm
	of     func(*v1.Checksums) string
}

var algorithms = []*algorithm{
	{".md5", 32, v1.ChecksumAlgorithm_CHECKSUM_ALGORITHM_MD5, (*v1.Checksums).GetMd5},
	{".sha1", 40, v1.ChecksumAlgorithm_CHECKSUM_ALGORITHM_SHA1, (*v1.Checksums).GetSha1},
	{".sha256", 64, v1.ChecksumAlgorithm_CHECKSUM_ALGORITHM_SHA256, (*v1.Checksums).GetSha256},
	{".sha512", 128, v1.ChecksumAlgorithm_CHECKSUM_ALGORITHM_SHA512, (*v1.Checksums).GetSha512},
}

// usualChecksums are those that every client asks for. SHA-512 is computed when one does.
var usualChecksums = []v1.ChecksumAlgorithm{v1.ChecksumAlgorithm_CHECKSUM_ALGORITHM_SHA1, v1.ChecksumAlgorithm_CHECKSUM_ALGORITHM_MD5}

func sidecarOf(name string) *algorithm {
	for _, a := range algorithms {
		if len(name) > len(a.suffix) && strings.HasSuffix(name, a.suffix) {
			return a
		}
	}
	return nil
}

var hexPattern = regexp.MustCompile(`^\\?([0-9a-f]+)$`)

// parse reads "HEX", "HEX  NAME" and "SHA1 (NAME) = HEX", in any case. The digits are
// ASCII, so it is enough to drop the NULs of a wide encoding, and all that is not ASCII.
func (a *algorithm) parse(sidecar []byte) (string, error) {
	text := strings.ToLower(strings.ReplaceAll(string(sidecar), "\x00", ""))
	words := strings.FieldsFunc(text, func(c rune) bool { return c <= ' ' || c == '=' || c > '~' })
	for _, word := range words {
		if match := hexPattern.FindStringSubmatch(word); match != nil && len(match[1]) == a.digits {
			return match[1], nil
		}
	}
	return "", web.Refuse(http.StatusBadRequest, "a %s file must hold a checksum of %d hex digits", a.suffix, a.digits)
}

func (q *request) checksumOf(ctx context.Context, file *v1.FileSelector) (string, error) {
	opened, err := q.Backend.Blobs.OpenFile(ctx, &v1.OpenFileRequest{
		Repository: q.repository, File: file, MetadataOnly: true, Checksums: []v1.ChecksumAlgorithm{q.checksum.wire},
	})
	return q.checksum.of(opened.GetFile().GetChecksums()), err
}

func (q *request) verifySidecar(ctx context.Context, at coordinates) error {
	sidecar, err := io.ReadAll(io.LimitReader(web.Body(q.r), maxSidecarBytes+1))
	if err != nil {
		return err
	}
	if len(sidecar) > maxSidecarBytes {
		return web.Invalid(v1.ErrorReason_ERROR_REASON_LIMIT_EXCEEDED, "a %s file is larger than the limit of %d bytes", q.checksum.suffix, maxSidecarBytes)
	}
	declared, err := q.checksum.parse(sidecar)
	if err != nil {
		return err
	}
	_, err = q.Backend.Catalog.ConfirmFile(ctx, &v1.ConfirmFileRequest{
		Repository: q.repository, Package: at.pkg, Version: at.version, Name: q.fileName(), Expected: q.checksum.only(declared),
	})
	if web.IsNotFound(err) {
		return nil // It came ahead of its file, so there is nothing to compare.
	}
	return err
}

// only returns a message with just this checksum. Its fields are named as the suffixes are.
func (a *algorithm) only(sum string) *v1.Checksums {
	sums := &v1.Checksums{}
	message := sums.ProtoReflect()
	message.Set(message.Descriptor().Fields().ByName(protoreflect.Name(a.suffix[1:])), protoreflect.ValueOfString(sum))
	return sums
}

// setChecksumHeaders saves Maven and Gradle a request for the sidecar.
func setChecksumHeaders(header http.Header, sums *v1.Checksums) {
	if sums.GetSha256() != "" {
		header["X-Checksum-Sha256"] = []string{sums.GetSha256()}
	}
	if sums.GetSha1() != "" {
		header["X-Checksum-Sha1"] = []string{sums.GetSha1()}
	}
	if sums.GetMd5() != "" {
		header["X-Checksum-Md5"] = []string{sums.GetMd5()}
	}
}

// declaredChecksums reads the headers that scripts written for other registries send.
func declaredChecksums(header http.Header) *v1.Checksums {
	return &v1.Checksums{
		Md5: header.Get("X-Checksum-Md5"), Sha1: header.Get("X-Checksum-Sha1"),
		Sha256: header.Get("X-Checksum-Sha256"), Sha512: header.Get("X-Checksum-Sha512"),
	}
}
