package remote_test

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestAContentEncodingIsUndoneUnlessItIsTheFile(t *testing.T) {
	w, text := newWorld(t, Options{}), []byte("<project/>")
	var deflated bytes.Buffer
	deflater := zlib.NewWriter(&deflated)
	Must(deflater.Write(text))(t)
	Check(t, deflater.Close())
	packed := Gzip(text)
	for name, c := range map[string]struct {
		coding       string
		sent, want   []byte
		withChecksum bool
	}{
		"a.pom":        {"gzip", packed, text, false},
		"b.pom":        {"X-GZIP", packed, text, true},
		"c.pom":        {"deflate", deflated.Bytes(), text, false},
		"d.pom":        {"zstd", Must(zstd.NewWriter(nil))(t).EncodeAll(text, nil), text, false},
		"e.pom":        {"gzip, aws-chunked", packed, text, false},
		"plain.pom":    {"gzip", text, text, false},
		"charset.pom":  {"UTF-8", text, text, false},
		"labelled.tgz": {"gzip", packed, packed, false},
		"twice.tgz":    {"gzip", Gzip(packed), packed, false},
		"layer":        {"gzip", packed, packed, true},
	} {
		t.Log(name)
		w.upstream.Put("/"+name, c.sent, "Content-Encoding: "+c.coding)
		request := w.file("/" + name)
		if c.withChecksum {
			w.upstream.Put("/"+name+".sha1", Gzip(fmt.Appendf(nil, "%x", sha1.Sum(c.want))), "Content-Encoding: gzip")
			request.Checks = &v1.BodyChecks{Sha1Url: w.upstream.URL + "/" + name + ".sha1"}
		}
		w.want(request, c.want)
		w.want(request, c.want)
		Equal(t, "requests", len(w.upstream.Requests("/"+name+"?")), 1)
	}
	w.upstream.Put("/cut.pom", packed[:len(packed)-4], "Content-Encoding: gzip")
	w.refused(w.file("/cut.pom"), "UPSTREAM_INVALID", "cannot be decoded")
	w.upstream.Put("/brotli.pom", text, "Content-Encoding: br")
	w.refused(w.file("/brotli.pom"), "UPSTREAM_INVALID", "Content-Encoding br")
	bomb := w.file("/bomb.pom")
	bomb.Checks = &v1.BodyChecks{MaxSize: large}
	w.upstream.Put("/bomb.pom", Gzip(make([]byte, 2*large)), "Content-Encoding: gzip")
	w.refused(bomb, "UPSTREAM_INVALID", "limit")
}

func TestABodyThatMayBeCutIsNotKept(t *testing.T) {
	w := newWorld(t, Options{})
	w.upstream.Handle("/f", func(rw http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(rw).Hijack()
		_, _ = conn.Write([]byte("HTTP/1.1 200 OK\r\n\r\nthe wh"))
		_ = conn.Close()
	})
	w.want(w.file("/f"), []byte("the wh"))
	Equal(t, "stored", w.Stored(t, cache), [2]int64{})
	w.upstream.Put("/f", []byte("the whole"))
	w.want(w.file("/f"), []byte("the whole"))
}

func (w world) useCredential() {
	w.update(&v1.UpdateRepositoryRequest{Credential: &v1.UpstreamCredential{Username: "robot", Secret: "secret"}})
}

func TestWhatAStatusMeans(t *testing.T) {
	w := newWorld(t, Options{})
	const absent, invalid, away = "NOT_FOUND", "UPSTREAM_INVALID", "UNAVAILABLE"
	for round, meanings := range []map[int][2]string{
		{400: {absent, absent}, 401: {invalid, invalid}, 403: {absent, absent}, 405: {invalid, absent}, 409: {absent, absent}, 501: {away, absent}},
		{401: {invalid, invalid}, 403: {invalid, invalid}, 451: {absent, absent}},
	} {
		for code, meaning := range meanings {
			w.upstream.Behave(Answers(code, ""))
			extra := w.document(fmt.Sprint("/extra", round, code))
			extra.Kind = v1.RequestKind_REQUEST_KIND_EXTRA
			w.refused(w.file(fmt.Sprint("/file", round, code)), meaning[0], fmt.Sprint(code))
			w.refused(extra, meaning[1], fmt.Sprint(code))
		}
		w.useCredential()
	}
	w.upstream.Behave(IsABucket)
	w.refused(w.file("/key"), absent, "403")
}

func TestABreakerShutsOneKindOfRequestToOneHost(t *testing.T) {
	w, dead := newWorld(t, Options{}), NewUpstream(t)
	dead.Fail(http.StatusServiceUnavailable)
	w.upstream.Handle("/throttled", status(429, "Retry-After", "60"))
	w.upstream.Handle("*", func(rw http.ResponseWriter, r *http.Request) { http.Redirect(rw, r, dead.URL, http.StatusFound) })
	extra := w.document("/throttled")
	extra.Kind = v1.RequestKind_REQUEST_KIND_EXTRA
	w.refused(extra, "UNAVAILABLE", "429")
	w.refused(extra, "UNAVAILABLE", "asked for a pause")
	for i := range 5 {
		w.refused(w.file(fmt.Sprint("/redirected", i)), "UNAVAILABLE", "503")
	}
	w.refused(w.file("/redirected"), "UNAVAILABLE", "is failing")
	w.refused(w.file(dead.URL+"/tarball"), "UNAVAILABLE", "is failing")
	Equal(t, "requests to the dead host", len(dead.Requests("")), 5)

	w.upstream.Put("/f", []byte("file"))
	w.upstream.Put("/d", []byte(`{"v":1}`))
	w.want(w.file("/f"), []byte("file"))
	w.want(w.document("/d"), []byte(`{"v":1}`))

	Equal(t, "breaker", w.status().GetBreakerState(), v1.BreakerState_BREAKER_STATE_OPEN)
	w.clock.Advance(time.Minute)
	Equal(t, "breaker once nothing is held back", w.status().GetBreakerState(), v1.BreakerState_BREAKER_STATE_CLOSED)
	Must(w.Admin.Repositories.DeleteRepository(t.Context(), &v1.DeleteRepositoryRequest{Repository: cache, Destructive: true}))(t)
	for _, pool := range Must(w.Admin.Admission.GetAdmissionStatus(t.Context(), &v1.GetAdmissionStatusRequest{}))(t).GetPools() {
		Equal(t, pool.GetProvider()+" is of the deleted repository", strings.Contains(pool.GetProvider(), cache), false)
	}
}

func TestASilentUpstreamIsRemembered(t *testing.T) {
	w := newWorld(t, Options{Settings: Settings{"upstream_timeout": "10m"}})
	w.upstream.Behave(Hangs)
	isPendingAfter := func(path string, wait time.Duration) {
		request := w.file(path)
		request.Patience = durationpb.New(time.Minute)
		stream := Must(w.Admin.Remotes.Fetch(t.Context(), request))(t)
		defer stream.Close()
		Eventually(t, "the upstream is asked", func() bool { return len(w.upstream.Requests(path)) == 1 })
		w.clock.Advance(wait)
		Equal(t, "pending", Must(stream.Receive())(t).GetPending(), true)
	}
	isPendingAfter("/first", time.Minute)
	isPendingAfter("/second", time.Second)
}

func TestAnAdminAcceptsExactlyTheContentWithAWrongSHA1(t *testing.T) {
	w, content := newWorld(t, Options{}), Bytes("right", large)
	w.upstream.Put("/f", content)
	w.upstream.Put("/other", Bytes("other", large))
	w.upstream.Put("/sha1", fmt.Appendf(nil, "%x", sha1.Sum(nil)))
	checked := func(path string) *v1.FetchRequest {
		request := w.file(path)
		request.Checks = &v1.BodyChecks{Sha1Url: w.upstream.URL + "/sha1"}
		return request
	}
	command := "`stowage repo accept " + cache + " " + Digest(content) + "`"
	w.refused(checked("/f"), "UPSTREAM_INVALID", command)
	// From then on it comes before any byte, so that an HTTP client sees it.
	wantReason(t, errorOf(w.open(t.Context(), checked("/f"))), "UPSTREAM_INVALID", command)
	w.update(&v1.UpdateRepositoryRequest{Remote: &v1.RemoteSettings{UpstreamUrl: w.upstream.URL, AcceptedDigests: []string{Digest(content)}}})
	w.want(checked("/f"), content)
	w.refused(checked("/other"), "UPSTREAM_INVALID", "checksum")
}

func (w world) status() *v1.GetUpstreamStatusResponse {
	return Must(w.Admin.Remotes.GetUpstreamStatus(w.t.Context(), &v1.GetUpstreamStatusRequest{Repository: cache}))(w.t)
}

func TestHealthFollowsRealFetches(t *testing.T) {
	w := newWorld(t, Options{})
	w.useCredential()
	worker := Start(t, Options{Clock: w.clock, Settings: w.Settings})
	number := 0
	for text, quirk := range map[string]Quirk{
		"check the repository's credential": Answers(401, ""), "HTML": Answers(200, "<html>Back soon</html>"), "503": Answers(503, ""),
	} {
		w.upstream.Behave(func(rw http.ResponseWriter, r *http.Request, usual http.HandlerFunc) {
			if r.URL.Path != "/" {
				quirk(rw, r, usual)
			}
		})
		number++
		path := fmt.Sprint("/f", number)
		w.upstream.Put(path, []byte("file"))
		Equal(t, "the fetch succeeds", errorOf(w.fetch(w.file(path))) == nil, false)
		Check(t, worker.Backend.Remotes.CheckUpstreams(t.Context()))
		if problem := w.status().GetProblem(); !strings.Contains(problem, text) {
			t.Errorf("the problem is %q, want %q", problem, text)
		}
		w.upstream.Behave(nil)
		if w.clock.Advance(time.Minute); number == 1 {
			w.want(w.file(path), []byte("file"))
		} else {
			Must(worker.Admin.Remotes.CheckUpstream(t.Context(), &v1.CheckUpstreamRequest{Repository: cache}))(t)
		}
		recovered := w.status()
		Equal(t, "the problem after a recovery", recovered.GetProblem(), "")
		Equal(t, "the time from the last failure to the check", recovered.GetCheckTime().AsTime().Sub(recovered.GetFailureTime().AsTime()), time.Minute)
		Equal(t, "the last failure is kept", strings.Contains(recovered.GetFailure(), text), true)
	}
	w.upstream.Behave(IsABucket)
	w.refused(w.file("/absent"), "NOT_FOUND", "")
	Equal(t, "the problem of a bucket", w.status().GetProblem(), "")
}

func TestACheckStaysRedWhileADocumentCannotBeRead(t *testing.T) {
	const goodXML = `<?xml version="1.0" encoding="ISO-8859-1"?><v a="v">` + "\xe9</v>"
	w := newWorld(t, Options{})
	isRedAfterACheck := func(path, body string) bool {
		w.upstream.Put(path, []byte(body))
		Must(w.Admin.Remotes.CheckUpstream(t.Context(), &v1.CheckUpstreamRequest{Repository: cache}))(t)
		return w.status().GetProblem() != ""
	}
	for i, one := range []struct {
		bad, good string
		// byFormat says that only the format's parser refuses it.
		byFormat bool
	}{
		{bad: `{"v": 1`, good: `{"v": 1}`},
		{bad: `{"error": "maintenance"}`, good: "\uFEFF" + `{"v": 1}`},
		{bad: `{"v": one}`, good: `{"v": 1}`, byFormat: true},
		{bad: `<v a="v"><w></v>`, good: goodXML, byFormat: true},
	} {
		path := fmt.Sprint("/d", i)
		w.upstream.Put(path, []byte(one.bad))
		request := w.document(path)
		request.KeepPrevious, request.Checks.JsonObject = true, one.good != goodXML
		Equal(t, "the fetch of "+one.bad+" succeeds", errorOf(w.fetch(request)) == nil, one.byFormat)
		if request.Previous = one.byFormat; one.byFormat {
			Must(w.fetch(request))(t)
		}
		Equal(t, "red, twice, and then with a good reply, after "+one.bad,
			[]bool{isRedAfterACheck(path, one.bad), isRedAfterACheck(path, one.bad), isRedAfterACheck(path, one.good)}, []bool{true, true, false})
	}
}

func TestABanIsNoAbsence(t *testing.T) {
	w := newWorld(t, Options{})
	w.upstream.Put("/f", []byte("file"))
	w.upstream.Handle("*", status(403))
	w.want(w.file("/f"), []byte("file"))
	w.refused(w.file("/absent"), "NOT_FOUND", "403")
	Equal(t, "the problem", w.status().GetProblem(), "")

	w.upstream.Behave(Answers(403, "This address is blocked."))
	w.clock.Advance(time.Minute)
	w.refused(w.file("/other"), "UNAVAILABLE", "blocked this address")
	Equal(t, "it is failing", w.status().GetProblem() != "", true)

	w.upstream.Behave(nil)
	w.clock.Advance(time.Minute)
	Check(t, w.Backend.Remotes.CheckUpstreams(t.Context()))
	Equal(t, "the problem after the ban", w.status().GetProblem(), "")
}
