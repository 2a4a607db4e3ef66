package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

// page is Markdown whose commands a test runs.
type page string

func readPage(t *testing.T, path string) page {
	t.Helper()
	return page(Must(os.ReadFile(filepath.Join("..", path)))(t))
}

// section is what lies between a second-level heading and the next.
func (p page) section(t *testing.T, heading string) page {
	t.Helper()
	_, rest, found := strings.Cut(string(p), "\n## "+heading+"\n")
	if !found {
		t.Fatalf("the page has no section %q", heading)
	}
	text, _, _ := strings.Cut(rest, "\n## ")
	return page(text)
}

// blocks returns the fenced blocks of a language, of which there must be one.
func (p page) blocks(t *testing.T, language string) (blocks []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(string(p), -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("no %s block in:\n%s", language, p)
	}
	return blocks
}

// follow runs the sh blocks in one shell, which must print the text blocks in order.
func (p page) follow(t *testing.T, shell Shell) {
	t.Helper()
	printed := runScript(shell, strings.Join(p.blocks(t, "sh"), ""))
	rest := "\n" + printed
	for _, shown := range p.blocks(t, "text") {
		_, after, found := strings.Cut(rest, "\n"+shown)
		if !found {
			t.Fatalf("the page shows:\n%s\nbut its commands print:\n%s", shown, printed)
		}
		rest = "\n" + after
	}
}

func runScript(shell Shell, script string) string {
	return shell.Run("bash", "-euo", "pipefail", "-c", script)
}

// pathWith is the variable that puts folders in front of PATH.
func pathWith(folders ...string) string {
	return "PATH=" + strings.Join(append(folders, os.Getenv("PATH")), string(os.PathListSeparator))
}

// readerShell has the command stowage, as the admin of a real binary.
func readerShell(t *testing.T, folders ...string) Shell {
	t.Helper()
	return NewShell(t, Start(t, Options{Binary: true})).With(pathWith(append(folders, filepath.Dir(Binary(t)))...))
}
