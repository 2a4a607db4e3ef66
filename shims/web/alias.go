package web

import (
	"context"
	"net/http"
	"net/url"
)

// Alias is how a client named a repository, when not by its own route.
type Alias struct {
	// Prefix stands for the repository's path, and may be empty.
	Prefix string
	// ByHost says that the alias holds only on the request's host.
	ByHost bool
	// Asked is the URL as the client sent it.
	Asked *url.URL
}

type aliasKey struct{}

// WithAlias returns the request as if it had been sent to the path.
func WithAlias(r *http.Request, alias Alias, path string) *http.Request {
	alias.Asked = r.URL
	r = r.WithContext(context.WithValue(r.Context(), aliasKey{}, alias))
	r.URL = &url.URL{Scheme: alias.Asked.Scheme, Path: path, RawQuery: alias.Asked.RawQuery}
	return r
}

func aliasOf(r *http.Request) (Alias, bool) {
	alias, ok := r.Context().Value(aliasKey{}).(Alias)
	return alias, ok
}

// RepositoryPath is the path by which the client knows the repository whose own is given.
func RepositoryPath(r *http.Request, own string) string {
	if alias, ok := aliasOf(r); ok {
		return alias.Prefix
	}
	return own
}

// AskedURL is the request's URL as the client sent it.
func AskedURL(r *http.Request) *url.URL {
	if alias, ok := aliasOf(r); ok {
		return alias.Asked
	}
	return r.URL
}
