package cmdutil

import (
	"maps"
	"slices"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// LabelsView has each label's value by its key.
type LabelsView map[string]string

// ViewLabels is never nil, so that the JSON has an object.
func ViewLabels(labels []*v1.Label) LabelsView {
	shown := LabelsView{}
	for _, label := range labels {
		shown[label.GetKey()] = label.GetValue()
	}
	return shown
}

func (v LabelsView) String() string {
	return strings.Join(Mapped(slices.Sorted(maps.Keys(v)), func(key string) string { return key + "=" + v[key] }), ", ")
}
