package oci_test

import (
	"strings"
	"testing"

	"github.com/stowage-registry/stowage/internal/ecosystem/oci"
	"github.com/stowage-registry/stowage/internal/testenv"
)

func TestRanges(t *testing.T) {
	for _, text := range []string{"", "*", "latest", "1.2.3", "1.2-*", "1.x", ">=1.2 <1.4", "^1 || ^3", testenv.Digest(nil)} {
		testenv.Must(oci.Ecosystem.StoredRange(text))(t)
	}
	for _, text := range []string{"sha256:abc", strings.ToUpper(testenv.Digest(nil)), "sha512:" + strings.Repeat("a", 128), "[1.0,2.0)", ">=one", "a b", "-rc", " "} {
		if _, err := oci.Ecosystem.StoredRange(text); err == nil || !strings.Contains(err.Error(), "is not a sha256 digest, a tag") {
			t.Errorf("%q: got %v, want a refusal that says what is allowed", text, err)
		}
	}
}
