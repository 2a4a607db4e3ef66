// Package load speaks the package protocols to any registry, checks every answer, and
// times it.
package load

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Format is a package protocol.
type Format string

// The formats.
const (
	NPM   Format = "npm"
	Maven Format = "maven"
	OCI   Format = "oci"
	PyPI  Format = "pypi"
	Go    Format = "go"
	Cargo Format = "cargo"
	NuGet Format = "nuget"
)

// Languages are the formats that a new Stowage has no repository for.
var Languages = []Format{PyPI, Go, Cargo, NuGet}

const (
	requestTimeout = 2 * time.Minute
	maxClients     = 64
)

// Registry is a server as its clients see it.
type Registry struct {
	// URLs end in a slash. Package names follow them, also OCI's, which has /v2/ in it.
	URLs map[Format]string
	// Token is empty for no credentials. User is for OCI's token service.
	User, Token string
	// IsGitea moves what the protocols leave open: Cargo's index, and the uploads of Go and NuGet.
	IsGitea bool
	// Origin is set for a cache, and takes the content that is then read through it.
	Origin *Registry

	ociOnce  sync.Once
	ociToken string
	ociErr   error
}

// Speaks reports whether the registry has a URL for the format.
func (r *Registry) Speaks(format Format) bool { return r.URLs[format] != "" }

func (r *Registry) origin() *Registry { return cmp.Or(r.Origin, r) }

var httpClient = &http.Client{Transport: &directTransport{idle: map[string][]*connection{}}}

// exchange is a request with what its answer must be.
type exchange struct {
	method, url, token string
	header             http.Header
	body               content
	// statuses are those that pass, 200 if there are none.
	statuses []int
	// check reads the body. When it is nil the body is dropped.
	check func(*http.Response) error
}

func (e exchange) do(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, e.method, e.url, nil)
	if err != nil {
		return err
	}
	if request.ContentLength = e.body.size(); request.ContentLength > 0 {
		request.Body = io.NopCloser(e.body.reader())
	}
	maps.Copy(request.Header, e.header)
	if e.token != "" {
		request.Header["Authorization"] = []string{"Bearer " + e.token}
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if passed := slices.Contains(e.statuses, response.StatusCode) || e.statuses == nil && response.StatusCode == http.StatusOK; !passed {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 300))
		err = fmt.Errorf("got %s: %q", response.Status, bytes.TrimSpace(text))
	} else if e.check != nil {
		err = e.check(response)
	}
	if _, rest := io.Copy(io.Discard, response.Body); err != nil || rest != nil {
		return fmt.Errorf("%s %s: %w", e.method, e.url, errors.Join(err, rest))
	}
	return nil
}

// stored are the statuses with which registries acknowledge a write.
var stored = []int{http.StatusOK, http.StatusCreated, http.StatusNoContent}

func (r *Registry) get(ctx context.Context, url string, want content) error {
	return exchange{method: http.MethodGet, url: url, token: r.Token, check: want.check}.do(ctx)
}
