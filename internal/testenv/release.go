package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var releases = struct {
	sync.Mutex
	programs map[string]string
}{programs: map[string]string{}}

// ReleaseBinary builds the program as it was at a commit, and returns its path.
func ReleaseBinary(tb testing.TB, commit string) string {
	tb.Helper()
	releases.Lock()
	defer releases.Unlock()
	if program, built := releases.programs[commit]; built {
		return program
	}
	git := Program(tb, "git", "apt-get install git")
	if exec.CommandContext(tb.Context(), git, "cat-file", "-e", commit+"^{commit}").Run() != nil {
		Missing(tb, "the history lacks the commit %s; get it with: git fetch --unshallow", commit)
	}
	dir := Must(sharedFolder())(tb)
	run := func(in, program string, args ...string) string {
		command := exec.CommandContext(tb.Context(), program, args...)
		command.Dir = in
		output, err := command.CombinedOutput()
		if err != nil {
			tb.Fatalf("%s: %v\n%s", command, err, output)
		}
		return strings.TrimSpace(string(output))
	}
	archive, program := filepath.Join(dir, "source.tar"), filepath.Join(dir, "stowage")
	run(run(".", git, "rev-parse", "--show-toplevel"), git, "archive", "--output", archive, commit)
	run(dir, "tar", "-xf", archive)
	// With no paths in it, the build cache serves the next run too.
	run(dir, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-w", "-o", program, "./cmd/stowage")
	releases.programs[commit] = program
	return program
}

// sharedFolder lasts until a package's tests have ended, and any user can run what is in it.
func sharedFolder() (string, error) {
	dir, err := os.MkdirTemp("", "stowage-bin-")
	if err != nil {
		return "", err
	}
	onExit(func() error { return os.RemoveAll(dir) })
	return dir, os.Chmod(dir, 0o755)
}
