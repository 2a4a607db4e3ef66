package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// readFile takes each value as the text that was written, so that it means the
// same as in a variable: YAML would turn a token of digits into a number.
func readFile(name string) (map[string]value, error) {
	values := map[string]value{}
	if name == "" {
		return values, nil
	}
	mapping, err := readMapping(name)
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(mapping, 2) {
		key, node := pair[0].Value, pair[1]
		origin := fmt.Sprintf("%s:%d: %s", name, pair[0].Line, key)
		if node.Kind == yaml.AliasNode {
			node = node.Alias
		}
		if nearest := nearestKey(key); nearest != key {
			return nil, fmt.Errorf("%s:%d: unknown key %q; the nearest is %q", name, pair[0].Line, key, nearest)
		}
		if _, repeated := values[key]; repeated {
			return nil, fmt.Errorf("%s is given twice", origin)
		}
		if node.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("%s takes one value, not a list or a mapping", origin)
		}
		if values[key] = (value{node.Value, origin}); node.Tag == "!!null" {
			values[key] = value{}
		}
	}
	return values, nil
}

// readMapping returns the top-level keys and values in turn.
func readMapping(name string) ([]*yaml.Node, error) {
	text, err := os.ReadFile(name)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	var mapping []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return mapping, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		root := document.Content[0]
		if root.Kind != yaml.MappingNode && root.Tag != "!!null" {
			return nil, fmt.Errorf("%s:%d: expected lines of the form `key: value`", name, root.Line)
		}
		mapping = append(mapping, root.Content...)
	}
}

func nearestKey(key string) string {
	key = strings.ToLower(key)
	return slices.MinFunc(Settings, func(a, b Setting) int {
		return levenshtein.ComputeDistance(key, a.Key) - levenshtein.ComputeDistance(key, b.Key)
	}).Key
}
