package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	"github.com/stowage-registry/stowage/console/ui"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/textfile"
	"github.com/stowage-registry/stowage/internal/wire"
	"github.com/stowage-registry/stowage/shims"
)

const pollInterval = 2 * time.Second

// parseRegistry also takes a bare host, and the address of a repository or of a page of the console.
func parseRegistry(text string) (string, error) {
	address := strings.TrimSpace(text)
	if !strings.Contains(address, "://") {
		host, _, _ := strings.Cut(address, "/")
		name, scheme := (&url.URL{Host: host}).Hostname(), "https://"
		if name == "localhost" || net.ParseIP(name).IsLoopback() {
			scheme = "http://"
		}
		address = scheme + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.User != nil {
		return "", errors.New("a registry's URL looks like https://registry.example.com")
	}
	path, _, _ := strings.Cut(parsed.EscapedPath()+"/", ui.Prefix)
	for _, format := range shims.Formats {
		path, _, _ = strings.Cut(path+"/", format.Prefix)
	}
	return parsed.Scheme + "://" + strings.ToLower(parsed.Host) + strings.TrimRight(path, "/"), nil
}

// naming makes a command's argument, if it has one, the registry that it calls.
func (a *app) naming(command *cobra.Command) *cobra.Command {
	command.PreRunE = func(_ *cobra.Command, args []string) error {
		registry, err := parseRegistry(cmp.Or(strings.Join(args, ""), a.Target().URL))
		a.Named = &cmdutil.Target{URL: registry}
		return err
	}
	return command
}

// readToken takes one from a pipe, where no list of processes shows it.
func (a *app) readToken() (string, error) {
	raw, err := io.ReadAll(io.LimitReader(a.Stdin, 4*wire.MaxTokenBytes))
	token := strings.TrimSpace(string(textfile.Decode(raw)))
	if err != nil || token == "" || strings.ContainsAny(token, "\r\n") {
		return "", errors.New("standard input must have a token, on one line")
	}
	return token, nil
}

func (a *app) login() *cobra.Command {
	var withToken, noBrowser bool
	command := a.Command("login [URL]", "Sign in through a browser, and keep the credential", func(ctx context.Context, api *client.Client, _ []string) (err error) {
		// A login that could not be kept would leave a token behind.
		if err := a.EditLogins(func(*cmdutil.Logins) {}); err != nil {
			return err
		}
		var token string
		if withToken {
			token, err = a.readToken()
		} else {
			token, err = a.awaitApproval(ctx, api, !noBrowser)
		}
		if err != nil {
			return err
		}
		caller, err := api.Auth.WhoAmI(wire.WithCaller(ctx, wire.Caller{Token: token}), &v1.WhoAmIRequest{})
		if err != nil {
			return err
		}
		registry := a.Named.URL
		err = a.EditLogins(func(logins *cmdutil.Logins) {
			logins.Current, logins.Registries[registry] = registry, cmdutil.Login{User: userOf(caller.GetPrincipal()), Token: token}
		})
		if err != nil {
			return err
		}
		if a.Named = nil; a.Target() != (cmdutil.Target{URL: registry, Token: token}) {
			a.remark("STOWAGE_URL, STOWAGE_TOKEN or STOWAGE_DATA_DIR is set here, and comes before this login.")
		}
		return a.Done("Signed in to %s as %s.", registry, caller.GetPrincipal().GetName())
	})
	command.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address, to open on any machine")
	command.Flags().BoolVar(&withToken, "with-token", false, "keep the token that is on standard input")
	return a.naming(command)
}

// userOf returns a name for Basic credentials, in which a workload's colon would end it.
func userOf(principal *v1.Principal) string {
	if principal.GetKind() == v1.PrincipalKind_PRINCIPAL_KIND_WORKLOAD {
		return "job"
	}
	return principal.GetName()
}

// remark keeps standard output for what scripts read.
func (a *app) remark(format string, args ...any) { _, _ = fmt.Fprintf(a.Stderr, format+"\n", args...) }

func (a *app) awaitApproval(ctx context.Context, api *client.Client, opensBrowser bool) (token string, _ error) {
	login, err := api.SignIn.BeginLogin(ctx, &v1.BeginLoginRequest{})
	if err != nil {
		return "", err
	}
	machine, _ := os.Hostname() // It only labels the token.
	page := a.Named.URL + ui.Prefix + "login?" + url.Values{"code": {login.GetCode()}, "machine": {machine}}.Encode()
	a.remark("Open this in a browser, on any machine, and check that it shows the code %s:\n\n  %s\n", cmdutil.Printable(login.GetCode()), page)
	if opensBrowser && (runtime.GOOS == "darwin" || a.Getenv("DISPLAY")+a.Getenv("WAYLAND_DISPLAY") != "") {
		browser.Stdout, browser.Stderr = io.Discard, io.Discard
		go func() { _ = browser.OpenURL(page) }() // The address is printed, and some browsers never return.
	}
	for {
		collected, err := api.SignIn.CollectLogin(ctx, &v1.CollectLoginRequest{Secret: login.GetSecret()})
		if collected.GetSecret() != "" || err != nil && (!client.IsTransient(err) || time.Now().After(login.GetExpireTime().AsTime())) {
			return collected.GetSecret(), err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

func (a *app) logout() *cobra.Command {
	return a.naming(a.Command("logout [URL]", "End a login, with the tokens that it has made", func(ctx context.Context, api *client.Client, _ []string) error {
		registry, token := a.Named.URL, ""
		err := a.EditLogins(func(logins *cmdutil.Logins) {
			token = logins.Registries[registry].Token
			delete(logins.Registries, registry)
		})
		if err != nil {
			return err
		}
		if token == "" {
			return fmt.Errorf("there is no login for %s", registry)
		}
		out, err := api.SignIn.SignOut(wire.WithCaller(ctx, wire.Caller{Token: token}), &v1.SignOutRequest{})
		switch {
		case client.HasReason(err, v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED):
			return a.Done("Forgot the token for %s, which did not work: %s.", registry, client.Message(err))
		case err != nil:
			return fmt.Errorf("the token is forgotten here, but was not revoked, so see the console's list of tokens: %s", client.Message(err))
		case !out.GetEnded():
			return a.Done("Forgot the token for %s. It stays valid, since the login did not create it.", registry)
		}
		return a.Done("Signed out of %s.", registry)
	}))
}
