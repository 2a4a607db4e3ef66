package access

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type principalView struct {
	Name     string      `json:"name"`
	Disabled bool        `json:"disabled"`
	Grants   []grantView `json:"grants"`
}

type grantView struct {
	Role  string `json:"role"`
	Scope string `json:"scope"`
}

func viewPrincipal(principal *v1.Principal) principalView {
	return principalView{principal.GetName(), principal.GetDisabled(), cmdutil.Mapped(principal.GetGrants(), viewGrant)}
}

func viewGrant(grant *v1.Grant) grantView {
	return grantView{cmdutil.Word(grant.GetRole()), grant.GetScope()}
}

func showGrants(grants []grantView) string {
	return strings.Join(cmdutil.Mapped(grants, func(g grantView) string { return g.Role + ":" + g.Scope }), " ")
}

func (principalView) Header() []string { return []string{"NAME", "STATE", "GRANTS"} }

func (v principalView) Row() []string {
	state := "enabled"
	if v.Disabled {
		state = "disabled"
	}
	return []string{v.Name, state, showGrants(v.Grants)}
}

func parseGrant(text string) (*v1.Grant, error) {
	name, scope, ok := strings.Cut(text, ":")
	if !ok {
		return nil, fmt.Errorf("a grant is ROLE:NS, ROLE:NS/REPO or ROLE:*, not %q", text)
	}
	role, err := cmdutil.ParseWord[v1.Role]("a role", name, v1.Role_name)
	return &v1.Grant{Role: role, Scope: scope}, err
}

func (a *app) whoami() *cobra.Command {
	return a.Command("whoami", "Show whose token is in use, and its grants", func(ctx context.Context, api *client.Client, _ []string) error {
		caller, err := api.Auth.WhoAmI(ctx, &v1.WhoAmIRequest{})
		if err != nil {
			return err
		}
		return cmdutil.PrintOne(a.App, viewPrincipal(caller.GetPrincipal()))
	})
}

func (a *app) principal() *cobra.Command {
	list := a.Command("list", "List principals and their grants", func(ctx context.Context, api *client.Client, _ []string) error {
		principals, err := client.Collect(client.All(ctx, api.Auth.ListPrincipals, &v1.ListPrincipalsRequest{}, (*v1.ListPrincipalsResponse).GetPrincipals))
		if err != nil {
			return err
		}
		return cmdutil.PrintList(a.App, cmdutil.Mapped(principals, viewPrincipal))
	})
	switchTo := func(disabled bool, state string) cmdutil.Action {
		return func(ctx context.Context, api *client.Client, args []string) error {
			if _, err := api.Auth.SetPrincipalDisabled(ctx, &v1.SetPrincipalDisabledRequest{Principal: args[0], Disabled: disabled}); err != nil {
				return err
			}
			return a.Done("%s is %s.", args[0], state)
		}
	}
	return cmdutil.Group("principal", "Manage the people and programs that hold tokens", list,
		a.Command("disable PRINCIPAL", "Stop all of a principal's tokens", switchTo(true, "disabled")),
		a.Command("enable PRINCIPAL", "Let a disabled principal's tokens work again", switchTo(false, "enabled")))
}

func (a *app) grant() *cobra.Command {
	set := a.Command("set PRINCIPAL ROLE:NS[/REPO]", "Give a role, in place of any on the same scope", func(ctx context.Context, api *client.Client, args []string) error {
		grant, err := parseGrant(args[1])
		if err != nil {
			return err
		}
		if _, err := api.Auth.SetGrant(ctx, &v1.SetGrantRequest{Principal: args[0], Role: grant.GetRole(), Scope: grant.GetScope()}); err != nil {
			return err
		}
		return a.Done("%s is now %s on %s.", args[0], cmdutil.Word(grant.GetRole()), grant.GetScope())
	})
	remove := a.Command("remove PRINCIPAL NS[/REPO]", "Take away the role on a scope, from scoped tokens too", func(ctx context.Context, api *client.Client, args []string) error {
		if _, err := api.Auth.RemoveGrant(ctx, &v1.RemoveGrantRequest{Principal: args[0], Scope: args[1]}); err != nil {
			return err
		}
		return a.Done("Removed the role of %s on %s.", args[0], args[1])
	})
	return cmdutil.Group("grant", "Change what a principal may do, with the tokens it has", set, remove)
}
