package backend_test

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestReadsThatShareAQueryGetTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	var reads []func() error
	expect := func(repository string, file *v1.FileSelector, want string) {
		reads = append(reads, func() error {
			content, err := read(t, r.Admin, repository, file)
			got := string(content)
			if err != nil {
				got = client.ErrorInfo(err).GetReason().String()
			}
			if got != want {
				return fmt.Errorf("%v of %s: got %q, want %q", file, repository, got, want)
			}
			return nil
		})
	}
	for n := range 10 {
		version := fmt.Sprint(n)
		for repository, other := range map[string]string{repo: "main/maven", "main/maven": repo} {
			content := repository + version
			Check(t, publish(t, r.Admin, repository, "p", version, []byte(content), "t"+version))
			byDigest := &v1.FileSelector{Package: "p", By: &v1.FileSelector_Digest{Digest: Digest([]byte(content))}}
			expect(repository, byVersion("p", version), content)
			expect(repository, &v1.FileSelector{Package: "p", By: &v1.FileSelector_Tag{Tag: "t" + version}, Name: "f"}, content)
			expect(repository, byDigest, content)
			expect(other, byDigest, "ERROR_REASON_NOT_FOUND")
			expect(repository, byVersion("p", "t"+version), "ERROR_REASON_NOT_FOUND")
			expect(repository, byVersion("p", version+"\x00"), "ERROR_REASON_INVALID_NAME")
		}
	}
	var group errgroup.Group
	for _, one := range reads {
		group.Go(one)
	}
	Check(t, group.Wait())
}
