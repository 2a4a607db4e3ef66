package e2e

import (
	"strings"
	"testing"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

// operator types stowage commands, whose words have single spaces between them.
type operator struct {
	Shell
	t *testing.T
}

func adminOf(t *testing.T, r *Registry) operator {
	t.Helper()
	return operator{quickShell(t, r), t}
}

func (o operator) as(token string) operator { return operator{o.With("STOWAGE_TOKEN=" + token), o.t} }

// run wants success, and each text in the output with its spaces folded.
func (o operator) run(line string, texts ...string) string {
	o.t.Helper()
	output := o.Run("stowage", strings.Split(line, " ")...)
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), text) {
			o.t.Fatalf("%s: the output lacks %q:\n%s", line, text, output)
		}
	}
	return strings.TrimSpace(output)
}

func (o operator) fail(line, cause string) {
	o.t.Helper()
	o.Fail(cause, "stowage", strings.Split(line, " ")...)
}

// column returns one key of each object in the list that a command prints.
func (o operator) column(line, key string) (values []string) {
	o.t.Helper()
	for _, row := range npmDecode[[]map[string]any](o.t, o.run(line+" --json")) {
		value, _ := row[key].(string)
		values = append(values, value)
	}
	return values
}
