package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestTheDrillRunsOffline(t *testing.T) {
	t.Parallel()
	offline := terminal{t, nil}
	report := offline.run("admission drill", "reason=circuit-open", "reason=queue-full hints_bounded=true hints_jittered=true",
		"admitted=2 kind=change", "history=open,half-open,closed", "kind=rollback version=baseline", "admitted=8 in_use_after=0")
	Equal(t, "steps that passed", strings.Count(report, "\nok "), 6)
	Equal(t, "a second report", offline.run("admission drill"), report)
}

func TestContainingAStorm(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{Settings: Settings{"require_profile_approval": "true"}})
	admin := adminOf(t, r)
	second := admin.with("STOWAGE_TOKEN", r.Token(t, "second", "admin:*"))
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "profile.yaml")
		Check(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	for _, page := range []string{"admission.md", "storm-runbook.md"} {
		example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(Must(os.ReadFile("../../docs/" + page))(t))
		admin.run("admission profile apply "+file(string(example[1])), "(awaited)")
	}
	for content, cause := range map[string]string{
		"version: a\nstore: {concurency: 1}": "line 2: field concurency not found", "version: a\nstore: {concurrency: 1.5}": "whole number",
		"version: a\nstore: {max_queue_wait: 5}": "not a duration", "store: {}": "needs a version", "": "is empty", "version: a\n---\nversion: b": "more than one",
	} {
		admin.fail("admission profile apply "+file(content), cause)
	}

	saved := "\uFEFFversion: tight\r\nprincipals:\r\n  admin: {requests_per_minute: 1, bytes_per_second: 1MiB, max_queue_wait: 250ms}  \r\n"
	admin.run("admission profile apply "+file(saved)+" --ticket OPS-7", "change default tight admin (awaited) OPS-7")
	admin.run("admission profile show", "Version tight, by admin, awaits approval", "version: default")
	second.run("admission profile approve tight")
	shown := admin.run("admission profile show", "bytes_per_second: 1048576", "max_queue_wait: 250ms")
	admin.run("admission profile apply "+file(shown), "admin second OPS-7")

	r.Do(t, "PUT", "/maven/main/maven/g/a/1/a-1.jar", nil).Want(201)
	r.Do(t, "PUT", "/maven/main/maven/g/a/2/a-2.jar", nil).Want(503)
	admin.run("admission evidence --reason requests-per-minute", "requests-per-minute maven_upload main admin", "tight closed")
	admin.run("admission status", "profile tight", "0 waiting, breaker closed")
	admin.run("admission status --json", `"provider": "rebuild"`)
	admin.run("admission profile rollback default --ticket OPS-7")
	second.run("admission profile approve default")
	admin.run("admission history", "rollback tight default admin second OPS-7", "initial - default")
	admin.run("audit --action profile --since 1h --limit 1", "second profile.activate * default")
	admin.run("audit main/maven --json", `"subject": "g:a"`)
	admin.fail("audit --since yesterday", "--since takes")
}
