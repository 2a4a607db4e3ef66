package generic

import (
	"net/http"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

var checksumHeaders = []struct {
	name      string
	digits    int
	algorithm v1.ChecksumAlgorithm
	field     func(*v1.Checksums) *string
}{
	{"X-Checksum-Sha256", 64, v1.ChecksumAlgorithm_CHECKSUM_ALGORITHM_SHA256, func(c *v1.Checksums) *string { return &c.Sha256 }},
	{"X-Checksum-Sha512", 128, v1.ChecksumAlgorithm_CHECKSUM_ALGORITHM_SHA512, func(c *v1.Checksums) *string { return &c.Sha512 }},
	{"X-Checksum-Sha1", 40, v1.ChecksumAlgorithm_CHECKSUM_ALGORITHM_SHA1, func(c *v1.Checksums) *string { return &c.Sha1 }},
	{"X-Checksum-Md5", 32, v1.ChecksumAlgorithm_CHECKSUM_ALGORITHM_MD5, func(c *v1.Checksums) *string { return &c.Md5 }},
}

// declaredChecksums also returns their algorithms, so that they are computed as
// the bytes arrive.
func declaredChecksums(header http.Header) (*v1.Checksums, []v1.ChecksumAlgorithm, error) {
	sums := &v1.Checksums{}
	var algorithms []v1.ChecksumAlgorithm
	for _, h := range checksumHeaders {
		values := header.Values(h.name)
		if len(values) == 0 {
			continue
		}
		sum := strings.ToLower(values[0])
		if len(values) > 1 || len(sum) != h.digits || strings.Trim(sum, "0123456789abcdef") != "" {
			return nil, nil, web.Refuse(http.StatusBadRequest, "the header %s must be one checksum of %d hex digits", h.name, h.digits)
		}
		*h.field(sums), algorithms = sum, append(algorithms, h.algorithm)
	}
	return sums, algorithms, nil
}

func setChecksumHeaders(header http.Header, sums *v1.Checksums) {
	if sums == nil {
		return
	}
	for _, h := range checksumHeaders {
		if sum := *h.field(sums); sum != "" {
			header[h.name] = []string{sum}
		}
	}
}
