// Package deploy_test checks the deployment files with the tools that need no
// container engine or cluster, and holds them to the server.
package deploy_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/stowage-registry/stowage/app/config"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

// shellWith runs programs in this folder, once it has found the one named.
func shellWith(t *testing.T, program string) Shell {
	t.Helper()
	Program(t, program, ".ci/install")
	shell := NewShell(t, nil)
	shell.Dir = Must(os.Getwd())(t)
	return shell
}

func read(t *testing.T, path string) string {
	t.Helper()
	return string(Must(os.ReadFile(path))(t))
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// decode takes JSON too.
func decode[T any](t *testing.T, text string) (decoded T) {
	t.Helper()
	Check(t, yaml.Unmarshal([]byte(text), &decoded))
	return decoded
}

// load reads a container's settings as the server does. The server would ignore a
// misspelt variable, so that fails here.
func load(t *testing.T, variables map[string]string, file string) config.Config {
	t.Helper()
	for name := range variables {
		known := slices.ContainsFunc(config.Settings, func(s config.Setting) bool { return config.Variable(s.Key) == name })
		if strings.HasPrefix(name, "STOWAGE_") && !known && name != "STOWAGE_CONFIG" {
			t.Errorf("%s is not a setting", name)
		}
	}
	return Must(config.Load(config.Sources{File: file, Getenv: func(name string) string { return variables[name] }}))(t)
}

// wantOwnSecrets checks that a role has what it needs, and the shims no more.
func wantOwnSecrets(t *testing.T, loaded config.Config, variables map[string]string) {
	t.Helper()
	for name, value := range map[string]string{
		"database_url": loaded.DatabaseURL, "storage_url": loaded.StorageURL, "redis_url": loaded.RedisURL, "admin_token": loaded.AdminToken,
		"encryption_key": loaded.EncryptionKey, "the bucket's key": variables["AWS_SECRET_ACCESS_KEY"],
	} {
		Equal(t, string(loaded.Role)+" has "+name, value != "", loaded.Role != config.RoleShims)
	}
	Equal(t, string(loaded.Role)+" has shim_key", loaded.ShimKey != "", true)
}
