package access

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/docker/docker-credential-helpers/credentials"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
)

// CredentialHelper is the name under which the program gives Docker its logins.
const CredentialHelper = "docker-credential-stowage"

// HelpDocker speaks the protocol of credential helpers, which has errors on standard output too.
func HelpDocker(a *cmdutil.App, args []string) (exitCode int) {
	err := fmt.Errorf("usage: %s get|store|erase|list", CredentialHelper)
	if len(args) == 1 {
		err = credentials.HandleCommand(dockerHelper{a}, args[0], a.Stdin, a.Stdout)
	}
	if err != nil {
		_, _ = fmt.Fprintln(a.Stdout, err)
		return 1
	}
	return 0
}

type dockerHelper struct{ *cmdutil.App }

// hostOf takes a URL with or without a scheme, as Docker sends both.
func hostOf(address string) string {
	if _, rest, found := strings.Cut(address, "://"); found {
		address = rest
	}
	host, _, _ := strings.Cut(address, "/")
	return strings.TrimSuffix(strings.ToLower(host), ":443")
}

// registryOn returns the URL of the login on a host, or "".
func registryOn(logins cmdutil.Logins, server string) string {
	for _, registry := range slices.Sorted(maps.Keys(logins.Registries)) {
		if hostOf(registry) == hostOf(server) {
			return registry
		}
	}
	return ""
}

// Get prefers the two variables, so that a job needs no login.
func (h dockerHelper) Get(server string) (user, token string, err error) {
	if to := h.Target(); h.Getenv("STOWAGE_URL") != "" && h.Getenv("STOWAGE_TOKEN") != "" && hostOf(to.URL) == hostOf(server) {
		return "stowage", to.Token, nil
	}
	logins, err := h.Logins()
	login, found := logins.Registries[registryOn(logins, server)]
	if err == nil && !found {
		err = credentials.NewErrCredentialsNotFound()
	}
	return login.User, login.Token, err
}

func (h dockerHelper) Add(given *credentials.Credentials) error {
	registry, err := parseRegistry(hostOf(given.ServerURL))
	if err != nil {
		return err
	}
	return h.EditLogins(func(logins *cmdutil.Logins) {
		logins.Registries[cmp.Or(registryOn(*logins, registry), registry)] = cmdutil.Login{User: given.Username, Token: given.Secret}
	})
}

func (h dockerHelper) Delete(server string) error {
	return h.EditLogins(func(logins *cmdutil.Logins) { delete(logins.Registries, registryOn(*logins, server)) })
}

func (h dockerHelper) List() (map[string]string, error) {
	logins, err := h.Logins()
	users := map[string]string{}
	for registry, login := range logins.Registries {
		users[hostOf(registry)] = login.User
	}
	return users, err
}
