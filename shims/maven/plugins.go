package maven

import (
	"encoding/json"
	"net/http"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

// pluginKey starts the key of a plugin's property. Each prefix is its own
// property on the group directory's package, so concurrent deploys merge.
const pluginKey = "plugin/"

type plugin struct {
	Name       string `json:"name,omitempty" xml:"name,omitempty"`
	Prefix     string `json:"-"              xml:"prefix"`
	ArtifactID string `json:"artifactId"     xml:"artifactId"`
}

func (p plugin) property() (*v1.Property, error) {
	if p.Prefix == "" || p.ArtifactID == "" {
		return nil, web.Refuse(http.StatusBadRequest, "each plugin in %s needs a prefix and an artifactId", metadataName)
	}
	value, err := json.Marshal(p)
	return &v1.Property{Key: pluginKey + p.Prefix, Value: string(value)}, err
}

func pluginsOf(pkg *v1.Package) []plugin {
	var plugins []plugin
	for _, property := range pkg.GetProperties() {
		var one plugin
		prefix, isPlugin := strings.CutPrefix(property.GetKey(), pluginKey)
		if isPlugin && json.Unmarshal([]byte(property.GetValue()), &one) == nil {
			one.Prefix = prefix
			plugins = append(plugins, one)
		}
	}
	return plugins
}
