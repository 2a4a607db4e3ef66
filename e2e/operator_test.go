package e2e

import (
	"strings"
	"testing"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

// operator types stowage commands, whose words have single spaces between them.
type operator struct {
	Shell
	t       *testing.T
	program string
}

func adminOf(t *testing.T, r *Registry) operator {
	t.Helper()
	return operator{NewShell(t, r), t, "stowage"}
}

func (o operator) as(token string) operator {
	o.Shell = o.With("STOWAGE_TOKEN=" + token)
	return o
}

// run wants success, and each text in the output with its spaces folded.
func (o operator) run(line string, texts ...string) string {
	o.t.Helper()
	output := o.Run(o.program, strings.Split(line, " ")...)
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), text) {
			o.t.Fatalf("%s: the output lacks %q:\n%s", line, text, output)
		}
	}
	return strings.TrimSpace(output)
}

func (o operator) fail(line, cause string) {
	o.t.Helper()
	o.Fail(cause, o.program, strings.Split(line, " ")...)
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
