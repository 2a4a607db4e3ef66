package oci

import (
	"strings"

	"github.com/stowage-registry/stowage/shims/web"
)

// aliasable reports whether an alias of the whole /v2 takes a path. It never
// takes the registry's own endpoints, and unless it is of one host, only the
// image names that are too short to name a repository themselves.
func aliasable(path string, byHost bool) bool {
	path = strings.TrimPrefix(path, "/v2")
	if segments, _ := web.Segments(path); len(segments) < 2 {
		return false
	}
	_, err := parseRoute(path)
	return byHost || err != nil
}
