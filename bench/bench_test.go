package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stowage-registry/stowage/bench/load"
	"github.com/stowage-registry/stowage/bench/report"
	"github.com/stowage-registry/stowage/bench/servers"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

func quickPlan(t *testing.T) plan {
	return plan{rounds: 1, costlyRounds: 1, scale: load.Scale{Files: 20, FillTime: time.Minute, Packages: 3, Large: 1 << 20, Dir: t.TempDir()}}
}

func given(t testing.TB, name, origin string) []*servers.Server {
	return []*servers.Server{Must(servers.Parse(name + ",token=" + AdminToken + strings.ReplaceAll(
		",npm=@/npm/main/npm,maven=@/maven/main/maven,oci=@/v2/main/oci", "@", origin)))(t)}
}

// started is a Stowage with a repository for every format.
func started(t testing.TB) []*servers.Server {
	r := Start(t, Options{})
	all := given(t, "stowage", r.URL)
	all[0].Registry.URLs = Must(servers.AddLanguages(t.Context(), r.Admin, r.URL))(t)
	return all
}

// caching is a Stowage whose virtual repositories have another as their upstream.
func caching(t testing.TB) []*servers.Server {
	r, upstream := Start(t, Options{}), Start(t, Options{})
	Check(t, servers.Open(t.Context(), upstream.Admin))
	cache := &load.Registry{Token: AdminToken, Origin: given(t, "upstream", upstream.URL)[0].Registry}
	cache.URLs = Must(servers.AddCaches(t.Context(), r.Admin, r.URL, cache.Origin))(t)
	return []*servers.Server{{Name: "stowage-cache", Registry: cache, Reach: load.Caching}}
}

func TestEveryWorkloadPassesOnStowage(t *testing.T) {
	t.Parallel()
	Program(t, "npm", "apt-get install npm")
	results := quickPlan(t).measure(t.Context(), append(started(t), caching(t)...), load.Workloads)
	Check(t, results.Failures())
	cacheable := slices.DeleteFunc(slices.Clone(load.Workloads), func(w load.Workload) bool { return w.Reach < load.Caching })
	Equal(t, "results", len(results), len(load.Workloads)+len(cacheable))
	for _, result := range results {
		if len(result.Rounds) != 1 || !(result.Rounds[0].Rate > 0) {
			t.Errorf("%s has the rounds %v", result.Workload.Name, result.Rounds)
		}
	}
}

func TestAWrongAnswerFailsItsWorkload(t *testing.T) {
	t.Parallel()
	backend := Must(url.Parse(Start(t, Options{}).URL))(t)
	reads := slices.DeleteFunc(slices.Clone(load.Workloads), func(w load.Workload) bool { return !strings.HasSuffix(w.Name, "-get") })
	for fault, spoil := range map[string]func(*http.Response, []byte) []byte{
		"a changed byte": func(_ *http.Response, body []byte) []byte { body[len(body)/2]++; return body },
		"a short body":   func(_ *http.Response, body []byte) []byte { return body[:len(body)-1] },
		"a long body":    func(_ *http.Response, body []byte) []byte { return append(body, 0) },
		"a wrong status": func(response *http.Response, body []byte) []byte { response.StatusCode = 206; return body },
	} {
		proxy := httputil.NewSingleHostReverseProxy(backend)
		proxy.ModifyResponse = func(response *http.Response) error {
			if response.Header.Get("ETag") == "" {
				return nil
			}
			body, err := io.ReadAll(response.Body)
			response.Header.Del("Content-Length")
			response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(spoil(response, body))), -1
			return err
		}
		liar := httptest.NewServer(proxy)
		t.Cleanup(liar.Close)
		for _, result := range quickPlan(t).measure(t.Context(), given(t, "liar", liar.URL), reads) {
			if result.Err == nil || !strings.HasPrefix(result.Err.Error(), "GET ") {
				t.Errorf("%s with %s: got the error %v", result.Workload.Name, fault, result.Err)
			}
		}
	}
}

func TestARatioIsOfMedians(t *testing.T) {
	result := func(workload, server string, rates ...float64) *report.Result {
		r := &report.Result{Workload: load.Workload{Name: workload}, Server: server}
		for _, rate := range rates {
			r.Rounds = append(r.Rounds, load.Round{Rate: rate})
		}
		return r
	}
	failed := result("jar-get", "nginx", 1)
	failed.Err = io.ErrUnexpectedEOF
	results := report.Results{
		result("large-blob-get", "stowage", 100, 1600, 12345), result("large-blob-get", "zot", 1900, 2100), result("large-blob-get", "stowage-released", 1000),
		result("jar-get", "stowage", 0.25), failed, result("jar-get", "stowage-s3", 0.2),
	}
	Equal(t, "ratios", results.Ratios(), []report.Ratio{
		{Workload: "large-blob-get", Server: "stowage", Rival: "zot", Reached: 0.8, Target: 1, Released: 0.5},
		{Workload: "jar-get", Server: "stowage-s3", Rival: "stowage", Reached: 0.8, Target: 0.7},
	})
	var printed strings.Builder
	results.Print(&printed)
	for _, text := range []string{"stowage 1,600 100 12,300", "stowage 0.25", "nginx failed", "zot 0.8 1 0.5 MISSED", "stowage 0.8 0.7 - holds"} {
		if !strings.Contains(strings.Join(strings.Fields(printed.String()), " "), text) {
			t.Errorf("the report lacks %q:\n%s", text, &printed)
		}
	}
}
