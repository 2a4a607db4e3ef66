package e2e

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/testenv"
)

// npmClient is how one package manager is driven.
type npmClient struct {
	program, lockfile        string
	publish, install, frozen []string
	// configure returns the files of its home folder, if .npmrc as printed is not enough.
	configure func(t *testing.T, registry *testenv.Registry, npmrc string) map[string]string
}

var npmClients = []npmClient{
	{program: "npm", lockfile: "package-lock.json", publish: []string{"publish"}, install: []string{"install"}, frozen: []string{"ci"}},
	{
		program: "pnpm", lockfile: "pnpm-lock.yaml", publish: []string{"publish", "--no-git-checks"},
		install: []string{"install"}, frozen: []string{"install", "--frozen-lockfile"},
	},
	{
		program: "yarn", lockfile: "yarn.lock", publish: []string{"publish", "--non-interactive"},
		install: []string{"install", "--non-interactive"}, frozen: []string{"install", "--non-interactive", "--frozen-lockfile"},
		configure: func(_ *testing.T, _ *testenv.Registry, npmrc string) map[string]string {
			return map[string]string{".npmrc": strings.Replace(npmrc, "# //", "//", 1)}
		},
	},
	{
		program: "yarn4", lockfile: "yarn.lock", publish: []string{"npm", "publish"},
		install: []string{"install"}, frozen: []string{"install", "--immutable"},
		configure: func(t *testing.T, registry *testenv.Registry, _ string) map[string]string {
			return map[string]string{".yarnrc.yml": registry.Setup(t, "yarn") + "nodeLinker: node-modules\nnpmMinimalAgeGate: 0\n"}
		},
	},
	{program: "bun", lockfile: "bun.lock", publish: []string{"publish"}, install: []string{"install"}, frozen: []string{"install", "--frozen-lockfile"}},
}

// shell has a new home, and so an empty cache.
func (c npmClient) shell(t *testing.T, registry *testenv.Registry) testenv.Shell {
	t.Helper()
	shell := npmShell(t, registry)
	if c.configure != nil {
		shell = shell.In("", c.configure(t, registry, shell.Read(".npmrc")))
	}
	// As root, Yarn 1 would keep its cache and its links outside the home folder.
	return shell.With("XDG_CACHE_HOME="+shell.Home+"/.cache", "XDG_DATA_HOME="+shell.Home+"/.data", "XDG_CONFIG_HOME="+shell.Home+"/.config")
}

func TestNPMClients(t *testing.T) {
	t.Parallel()
	registry := testenv.Start(t, testenv.Options{Binary: true})
	// What npm passes on from a package.json must not trip any other client.
	npmShell(t, registry).In("odd", map[string]string{
		"package.json": "\uFEFF{\r\n\"name\": \"odd\", \"version\": \"1.0.0\",\r\n\"description\": \"caf\xe9 \\u0000 \\ud83d \\udc00\"\r\n} \r\n",
		"index.js":     `module.exports = "odd"`,
	}).Run("npm", "publish")
	npmPublish(t, registry, "odd", "0.1.0", []byte("never installed"),
		`"bin":"cli.js","engines":["node"],"license":{"type":"MIT"},"deprecated":false,"funding":"\ud83d \u0000 caf`+"\xe9"+`",`, "old")

	for _, client := range npmClients {
		t.Run(client.program, func(t *testing.T) {
			t.Parallel()
			testenv.Program(t, client.program, ".ci/install")
			plain, scoped := client.program+"-dep", "@acme/"+client.program
			author := client.shell(t, registry)
			for i, files := range []map[string]string{
				npmProject(plain, "1.0.0", "", `"dep"`),
				npmProject(scoped, "1.0.0", fmt.Sprintf(`%q:"^1.0.0"`, plain), fmt.Sprintf(`"lib " + require(%q)`, plain)),
			} {
				project := author.In(fmt.Sprint("package", i), files)
				if client.program == "yarn4" { // It publishes only a project that it has installed.
					project.Run(client.program, client.install...)
				}
				project.Run(client.program, client.publish...)
			}

			files := npmProject("app", "1.0.0", fmt.Sprintf(`%q:"^1.0.0","odd":"^1.0.0"`, scoped), fmt.Sprintf(`require(%q) + " " + require("odd")`, scoped))
			app := client.shell(t, registry).In("app", files)
			app.Run(client.program, client.install...)
			testenv.Equal(t, "the installed program", app.Run("node", "-p", `require("./")`), "lib dep odd\n")
			files[client.lockfile] = app.Read(client.lockfile)
			if strings.Contains(files[client.lockfile], "__archiveUrl") {
				t.Errorf("the lockfile pins a tarball's URL as unusual:\n%s", files[client.lockfile])
			}

			// Only the lockfile keeps this broken version out.
			npmPublish(t, registry, plain, "1.1.0", []byte("not a tarball"), "", "latest")
			frozen := client.shell(t, registry).In("app", files)
			frozen.Run(client.program, client.frozen...)
			testenv.Equal(t, "the program from its lockfile", frozen.Run("node", "-p", `require("./")`), "lib dep odd\n")
			testenv.Equal(t, "lockfile", frozen.Read(client.lockfile), files[client.lockfile])

			// With the package gone the same install fails, so no cache served the last one.
			testenv.Must(registry.Admin.Catalog.DeletePackage(t.Context(), &v1.DeletePackageRequest{Repository: "main/npm", Package: plain}))(t)
			client.shell(t, registry).In("app", files).Fail("404", client.program, client.frozen...)
		})
	}
}
