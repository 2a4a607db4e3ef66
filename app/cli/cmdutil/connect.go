package cmdutil

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/config"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/certfile"
	"github.com/stowage-registry/stowage/internal/datadir"
)

const (
	defaultURL = "http://127.0.0.1:7070"
	// FullPage is the largest page of a list.
	FullPage = 1000
)

// Target is a registry, and the token to call it with.
type Target struct{ URL, Token string }

// Target sends a saved token only to the registry that it is from.
func (a *App) Target() Target {
	if a.Named != nil {
		return *a.Named
	}
	logins, _ := a.Logins() // Dial reports it.
	dir := a.Getenv(config.Variable("data_dir"))
	if dir == "" {
		dir, _ = config.DefaultDataDir(a.Getenv)
	} else {
		logins.Current = ""
	}
	local := cmp.Or(datadir.ReadLine(datadir.Dir(dir).URL()), defaultURL)
	found := Target{URL: strings.TrimRight(cmp.Or(strings.TrimSpace(a.Getenv("STOWAGE_URL")), logins.Current, local), "/")}
	found.Token = cmp.Or(strings.TrimSpace(a.Getenv("STOWAGE_TOKEN")), logins.Registries[found.URL].Token)
	if found.Token == "" && strings.Replace(found.URL, "//localhost:", "//127.0.0.1:", 1) == local {
		found.Token = cmp.Or(datadir.ReadLine(datadir.Dir(dir).AdminToken()), strings.TrimSpace(a.Getenv(config.Variable("admin_token"))))
	}
	return found
}

// Dial returns a client for the Target.
func (a *App) Dial() (*client.Client, error) {
	// The variables alone must be enough, whatever the home directory holds.
	if _, err := a.Logins(); err != nil && (a.Getenv("STOWAGE_URL") == "" || a.Getenv("STOWAGE_TOKEN") == "") {
		return nil, err
	}
	to := a.Target()
	httpClient := client.NewHTTPClient()
	if file := strings.TrimSpace(a.Getenv("STOWAGE_CA_FILE")); file != "" {
		authorities, err := certfile.Authorities(file)
		if err != nil {
			return nil, fmt.Errorf("STOWAGE_CA_FILE: %w", err)
		}
		httpClient.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: authorities}
	}
	return client.Dial(to.URL, client.WithToken(to.Token), client.WithHTTPClient(httpClient))
}

// Action is the body of a command that calls the API.
type Action func(ctx context.Context, api *client.Client, args []string) error

// Command calls the API, and checks and completes its arguments by the usage line.
func (a *App) Command(usage, short string, run Action) *cobra.Command {
	return &cobra.Command{
		Use: usage, Short: short, Args: ArgumentsOf(usage), ValidArgsFunction: a.completer(usage),
		RunE: func(command *cobra.Command, args []string) error {
			api, err := a.Dial()
			if err != nil {
				return err
			}
			return run(command.Context(), api, args)
		},
	}
}

// completer offers the registry's own names where the usage line wants one.
func (a *App) completer(usage string) cobra.CompletionFunc {
	words := strings.Fields(usage)
	return func(command *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args)+1 >= len(words) || words[0] == "create" {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		word := words[len(args)+1]
		if strings.Contains(word, "|") {
			return strings.Split(word, "|"), cobra.ShellCompDirectiveNoFileComp
		}
		api, err := a.Dial()
		if word = strings.TrimPrefix(word, "["); err != nil || !strings.HasPrefix(word, "NS") {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		var names []string
		if !strings.HasPrefix(word, "NS/") {
			namespaces, _ := ListNamespaces(command.Context(), api)
			names = Mapped(namespaces, (*v1.Namespace).GetName)
		}
		if strings.Contains(word, "REPO") {
			repositories, _ := ListRepositories(command.Context(), api, "")
			names = append(names, Mapped(repositories, (*v1.Repository).GetName)...)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// Explain words an error for a person, with what to do about it.
func (a *App) Explain(err error) string {
	failure, isCall := errors.AsType[*connect.Error](err)
	switch {
	case !isCall:
		return err.Error()
	case failure.Code() == connect.CodeUnauthenticated:
		return failure.Message() + " (run `stowage login " + a.Target().URL + "`, or set STOWAGE_TOKEN)"
	case client.ErrorInfo(err) != nil || failure.Code() == connect.CodeInternal && failure.IsRemote():
		return failure.Message()
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Sprintf("the certificate of %s is from an unknown authority: set STOWAGE_CA_FILE to that authority's", a.Target().URL)
	case failure.Code() == connect.CodeUnavailable:
		return fmt.Sprintf("no registry answers at %s (%s): run `stowage serve`, or set STOWAGE_URL", a.Target().URL, client.Message(err))
	default:
		return fmt.Sprintf("%s does not serve Stowage's API: %s", a.Target().URL, err)
	}
}
