package config

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

func load(t *testing.T, file string, variables, flags map[string]string) (Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "stowage.yaml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(Sources{File: path, Getenv: func(name string) string { return variables[name] }, Flags: flags})
}

func TestFlagsWinOverVariablesAndVariablesOverTheFile(t *testing.T) {
	got, err := load(t, "listen: :1\nmetrics_listen: :1\ngc_grace: 0s\n",
		map[string]string{"STOWAGE_LISTEN": ":2", "STOWAGE_METRICS_LISTEN": ":2", "XDG_DATA_HOME": "/data"}, map[string]string{"listen": ":3"})
	if err != nil || got.Listen != ":3" || got.MetricsListen != ":2" || got.Lifecycle.GCGrace != 0 || got.UploadWait != 5*time.Second || got.DataDir != "/data/stowage" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	const token = "00000000000000000000000000000000123"
	const clean = "max_blob_size: 1KiB\nadmin_token: " + token + "\n"
	littleEndian := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(clean)) {
		littleEndian += string([]byte{byte(unit), byte(unit >> 8)})
	}
	for _, file := range []string{
		clean, "\uFEFF" + clean, littleEndian, strings.ReplaceAll(clean, "\n", " \t\r\n"), strings.TrimSpace(clean),
		"---\n# note\n\n" + clean + "listen:\n...\n", strings.ReplaceAll(clean, "1KiB", `"1 kib "`), strings.Replace(clean, "\n", "\n---\n", 1),
	} {
		if got, err := load(t, file, nil, nil); err != nil || got.Limits.Blob != 1024 || got.AdminToken != token {
			t.Errorf("%q: got %d, %q, %v", file, got.Limits.Blob, got.AdminToken, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	const signIn = "oidc_issuer: https://accounts.google.com/\noidc_client_id: x\n"
	for file, want := range map[string]string{
		"\ndatabse_url: x":              `:2: unknown key "databse_url"; the nearest is "database_url"`,
		"Listen: :1":                    `the nearest is "listen"`,
		"listen: :1\nlisten: :2":        "listen is given twice",
		"listen: [a, b]":                "takes one value",
		"listen=:1":                     "key: value",
		"listen: 7070":                  "listen: \"7070\" is not an address",
		"drain_interval: 0s":            "more than zero",
		"drain_chunk_size: 0":           "more than zero",
		"drain_chunk_size: 851":         "at most 850",
		"drain_chunk_stale_timeout: 0s": "more than zero",
		"reconciliation_interval: 0s":   "more than zero",
		"gc_grace: 7":                   "not a duration",
		"gc_grace: -1h":                 "not a duration",
		"max_blob_size: 1,5GB":          "not a size",
		"max_blob_size: 0":              "more than zero",
		"max_npm_publish_size: 1GiB":    "at most 30 MiB",
		"database_pool_size: 1e99":      "whole number",
		"admin_token: short":            "32 characters",
		"encryption_key: short":         "32 characters",
		"external_url: registry:7070":   "must be a URL",
		"oidc_issuer: http://id.test":   "HTTPS",
		"oidc_issuer: https://id.test":  "go together",
		"oidc_check_interval: 1d":       "at most 1h",
		"oidc_required_claims: hd":      "CLAIM=PATTERN",
		signIn:                          "needs external_url",
		signIn + "external_url: https://r.test\ndatabase_url: x":            "needs encryption_key",
		signIn + "external_url: https://r.test\noidc_required_claims: hd=*": "any Google account",
		"role: shims":           "needs backend_url",
		"role: everything":      "is not one of",
		"# caf\xe9\nlisten: :1": "UTF-8",
		"listen: :1\x00":        "control characters",
	} {
		if _, err := load(t, file, nil, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
	if _, err := load(t, "", map[string]string{"STOWAGE_GC_GRACE": "soon"}, nil); err == nil || !strings.HasPrefix(err.Error(), "STOWAGE_GC_GRACE: ") {
		t.Errorf("got %v, want the variable's name", err)
	}
}

func TestTheManualListsEverySettingWithItsDefault(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	documented, actual := map[string]string{}, map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z0-9_]+)` \\| (?:`([^`]+)` \\||[^`])").FindAllStringSubmatch(string(manual), -1) {
		documented[row[1]] = row[2]
	}
	for _, setting := range Settings {
		actual[setting.Key] = setting.Default
	}
	if diff := cmp.Diff(actual, documented); diff != "" {
		t.Errorf("docs/configuration.md (-code +docs):\n%s", diff)
	}
}
