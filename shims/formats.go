// Package shims lists the package formats. Routes, aliases, set-up and the backend's naming
// rules all come from this list.
package shims

import (
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/ecosystem"
	"github.com/stowage-registry/stowage/shims/generic"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/maven"
	"github.com/stowage-registry/stowage/shims/npm"
	"github.com/stowage-registry/stowage/shims/oci"
)

// Formats has an entry for each value of the API's enum Format.
var Formats = []Format{npm.Format, maven.Format, oci.Format, generic.Format}

type (
	// Format is one package format.
	Format = kit.Format
	// Config is the same for all shims.
	Config = kit.Config
	// Limits bound what a shim accepts.
	Limits = kit.Limits
)

// Find returns the zero Format for one that only a later release knows.
func Find(format v1.Format) Format {
	for _, one := range Formats {
		if one.Format == format {
			return one
		}
	}
	return Format{}
}

// Ecosystems returns each format's naming rules.
func Ecosystems() (all []*ecosystem.Ecosystem) {
	for _, one := range Formats {
		all = append(all, one.Ecosystem)
	}
	return all
}
