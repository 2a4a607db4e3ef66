package maven

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/web"
)

const maxSidecarBytes = 4 << 10

// usualChecksums are those that every client asks for. SHA-512 is computed when one does.
var usualChecksums = []v1.ChecksumAlgorithm{v1.ChecksumAlgorithm_CHECKSUM_ALGORITHM_SHA1, v1.ChecksumAlgorithm_CHECKSUM_ALGORITHM_MD5}

// sidecarOf returns the algorithm of a checksum file. Those are never stored: an uploaded
// one is compared, and a requested one comes from the blob.
func sidecarOf(name string) *kit.Algorithm {
	for _, a := range kit.Algorithms {
		if stem, ok := strings.CutSuffix(name, a.Name); ok && len(stem) > 1 && stem[len(stem)-1] == '.' {
			return a
		}
	}
	return nil
}

var hexPattern = regexp.MustCompile(`^\\?([0-9a-f]+)$`)

// parseSidecar reads "HEX", "HEX  NAME" and "SHA1 (NAME) = HEX", in any case. The digits are
// ASCII, so it is enough to drop the NULs of a wide encoding, and all that is not ASCII.
func parseSidecar(a *kit.Algorithm, sidecar []byte) (string, error) {
	text := strings.ToLower(strings.ReplaceAll(string(sidecar), "\x00", ""))
	words := strings.FieldsFunc(text, func(c rune) bool { return c <= ' ' || c == '=' || c > '~' })
	for _, word := range words {
		if match := hexPattern.FindStringSubmatch(word); match != nil && len(match[1]) == a.Digits {
			return match[1], nil
		}
	}
	return "", web.Refuse(http.StatusBadRequest, "a .%s file must hold a checksum of %d hex digits", a.Name, a.Digits)
}

func (q *request) writeSidecar(sums *v1.Checksums) error {
	sum := q.checksum.Of(sums)
	if sum == "" {
		return web.Unavailable("the checksum is not computed yet")
	}
	web.Write(q.W, http.StatusOK, kit.PlainText, []byte(sum))
	return nil
}

func (q *request) verifySidecar(ctx context.Context, at coordinates) error {
	sidecar, err := io.ReadAll(io.LimitReader(web.Body(q.R), maxSidecarBytes+1))
	if err != nil {
		return err
	}
	if len(sidecar) > maxSidecarBytes {
		return web.Invalid(v1.ErrorReason_ERROR_REASON_LIMIT_EXCEEDED, "a .%s file is larger than the limit of %d bytes", q.checksum.Name, maxSidecarBytes)
	}
	declared, err := parseSidecar(q.checksum, sidecar)
	if err != nil {
		return err
	}
	_, err = q.Backend.Catalog.ConfirmFile(ctx, &v1.ConfirmFileRequest{
		Repository: q.Repository, Package: at.pkg, Version: at.version, Name: q.fileName(), Expected: q.checksum.Only(declared),
	})
	if web.IsNotFound(err) {
		return nil // It came ahead of its file, so there is nothing to compare.
	}
	return err
}
