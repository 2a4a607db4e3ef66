package shims_test

import (
	"slices"
	"testing"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims"
	"github.com/stowage-registry/stowage/shims/setup"
)

func TestEveryFormatIsListedWhole(t *testing.T) {
	for number := range v1.Format_name {
		format := v1.Format(number)
		if format == v1.Format_FORMAT_UNSPECIFIED {
			continue
		}
		found := shims.Find(format)
		if found.Ecosystem == nil || found.Prefix == "" || found.New == nil {
			t.Fatalf("%v has no entry with naming rules, a prefix and a shim", format)
		}
		if found.CheckName == nil || found.Split == nil || found.ParseRange == nil || found.FromPURL == nil {
			t.Errorf("%v lacks a naming rule", format)
		}
		if !slices.ContainsFunc(setup.Tools, func(tool setup.Tool) bool { return tool.Format == format }) {
			t.Errorf("%v has no client's set-up", format)
		}
	}
}
