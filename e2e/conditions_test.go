package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

func etagOf(content string) string { return `"` + Digest([]byte(content)) + `"` }

func TestAWriteHonoursItsConditions(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	adminOf(t, r).run("repo create main/files --format generic --mutable-versions nightly")
	one, two := string(emptyIndex("one")), string(emptyIndex("two"))
	for _, path := range []string{
		"/generic/main/files/app/nightly/state", mavenRoot + "g/a/1-SNAPSHOT/a-1-SNAPSHOT.jar", "/v2/main/oci/app/manifests/stable",
	} {
		r.Do(t, "PUT", path, []byte(one), "If-Match: *").Want(412)
		r.Do(t, "PUT", path, []byte(one), "If-None-Match: *").Want(201)
		for _, condition := range []string{
			"If-None-Match: *", "If-None-Match: W/" + etagOf(one), "If-Match: " + etagOf(two), "If-Match: W/" + etagOf(one), "If-Match: soon", "If-Match:",
		} {
			r.Do(t, "PUT", path, []byte(two), condition).Want(412, "condition")
		}
		r.Do(t, "GET", path, nil, "If-Match: "+etagOf(two)).Want(412)
		r.Do(t, "GET", path, nil, "If-Match: "+etagOf(one)).Want(200, one)
		r.Do(t, "PUT", path, []byte(two), `If-Match: "other", `+etagOf(one)).Want(201)
		r.Do(t, "GET", path, nil).Want(200, two)
	}

	const file, tag = "/generic/main/files/app/nightly/state", "/v2/main/oci/app/manifests/stable"
	for _, path := range []string{file, "/generic/main/files/app/nightly", "/generic/main/files/app", mavenRoot + "g/a/1-SNAPSHOT", tag} {
		r.Do(t, "DELETE", path, nil, "If-Match: "+etagOf(one)).Want(412)
		r.Do(t, "DELETE", path, nil, "If-None-Match: *").Want(412)
	}
	r.Do(t, "DELETE", tag, nil, "If-Match: "+etagOf(two)).Want(202)
	r.Do(t, "DELETE", file, nil, "If-Match: "+Digest([]byte(two))).Want(204)
	r.Do(t, "PUT", file, []byte(one), "If-Match: "+etagOf(two)).Want(412)
}

func TestOnlyOneOfSeveralConditionalWritesWins(t *testing.T) {
	t.Parallel()
	const path = "/generic/main/files/app/nightly/state"
	r := Start(t, Options{})
	adminOf(t, r).run("repo create main/files --format generic --mutable-versions nightly")
	r.Do(t, "PUT", path, []byte("first")).Want(201)
	var writers sync.WaitGroup
	var won atomic.Int64
	for n := range 8 {
		writers.Go(func() {
			if r.Do(t, "PUT", path, fmt.Append(nil, n), "If-Match: "+etagOf("first")).StatusCode != http.StatusPreconditionFailed {
				won.Add(1)
			}
		})
	}
	writers.Wait()
	Equal(t, "writes that took place", won.Load(), 1)
}
