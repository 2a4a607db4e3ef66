package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Shell runs outside programs with a home of their own, so that they see none of
// the machine's configuration and leave nothing in it.
type Shell struct {
	tb   testing.TB
	Home string
	// Dir is where programs run.
	Dir string
	// Env has more variables, as "NAME=value".
	Env []string
}

// NewShell returns a Shell in which the stowage command is the registry's admin.
// The registry may be nil.
func NewShell(tb testing.TB, registry *Registry) Shell {
	tb.Helper()
	home := tb.TempDir()
	s := Shell{tb: tb, Home: home, Dir: home}
	if registry != nil {
		s.Env = []string{"STOWAGE_URL=" + registry.BackendURL, "STOWAGE_TOKEN=" + AdminToken}
	}
	return s
}

// In returns the shell in a folder below its present one, with these files in it.
func (s Shell) In(dir string, files map[string]string) Shell {
	s.tb.Helper()
	s.Dir = filepath.Join(s.Dir, dir)
	Check(s.tb, os.MkdirAll(s.Dir, 0o755))
	for name, content := range files {
		path := filepath.Join(s.Dir, name)
		Check(s.tb, os.MkdirAll(filepath.Dir(path), 0o755))
		Check(s.tb, os.WriteFile(path, []byte(content), 0o644))
	}
	return s
}

// With returns the shell with more variables.
func (s Shell) With(variables ...string) Shell {
	s.Env = slices.Concat(s.Env, variables)
	return s
}

// Read returns a file of the shell's folder.
func (s Shell) Read(name string) string {
	s.tb.Helper()
	return string(Must(os.ReadFile(filepath.Join(s.Dir, name)))(s.tb))
}

// Command prepares a program. The name "stowage" is the one under test.
func (s Shell) Command(program string, args ...string) *exec.Cmd {
	s.tb.Helper()
	if program == "stowage" {
		program = Binary(s.tb)
	}
	command := exec.CommandContext(s.tb.Context(), program, args...)
	command.Dir = s.Dir
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Home, "LANG=C.UTF-8", promptExit}, s.Env...)
	return command
}

// Run returns the standard output of a program that must succeed.
func (s Shell) Run(program string, args ...string) string {
	s.tb.Helper()
	var stderr strings.Builder
	command := s.Command(program, args...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		s.tb.Fatalf("%s: %v\n%s\n%s", command, err, stdout, &stderr)
	}
	return string(stdout)
}

// Fail runs a program that must fail, and say why with the text.
func (s Shell) Fail(text, program string, args ...string) {
	s.tb.Helper()
	command := s.Command(program, args...)
	if output, err := command.CombinedOutput(); err == nil || !strings.Contains(string(output), text) {
		s.tb.Fatalf("%s: got error %v, want a failure that says %q:\n%s", command, err, text, output)
	}
}

// Setup returns what `stowage setup` prints, with the shims' address in it.
func (r *Registry) Setup(tb testing.TB, args ...string) string {
	tb.Helper()
	printed := NewShell(tb, r).Run("stowage", append([]string{"setup"}, args...)...)
	return strings.ReplaceAll(printed, strings.TrimPrefix(r.BackendURL, "http://"), r.Host())
}
