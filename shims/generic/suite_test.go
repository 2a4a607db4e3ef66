package generic_test

import (
	"testing"

	"github.com/stowage-registry/stowage/internal/testenv"
	"github.com/stowage-registry/stowage/shims/generic"
	"github.com/stowage-registry/stowage/shims/internal/kit/shimtest"
)

func TestSuite(t *testing.T) {
	shimtest.Run(t, shimtest.Driver{
		Format: generic.Format,
		File:   func(r shimtest.Release) []string { return []string{r.Package + "/" + r.Version + "/file"} },
		Index:  func(pkg string) []string { return []string{pkg} },
		Versions: func(reply testenv.Reply) (names []string) {
			for _, version := range testenv.JSON[struct{ Versions []struct{ Name string } }](reply).Versions {
				names = append(names, version.Name)
			}
			return names
		},
	})
}
