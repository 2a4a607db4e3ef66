package access

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/shorthand"
)

type grantView struct {
	Role  string `json:"role"`
	Scope string `json:"scope"`
}

func viewGrant(grant *v1.Grant) grantView {
	return grantView{cmdutil.Word(grant.GetRole()), grant.GetScope()}
}

func showGrants(grants []grantView) string {
	return strings.Join(cmdutil.Mapped(grants, func(g grantView) string { return g.Role + ":" + g.Scope }), " ")
}

type heldGrantView struct {
	grantView
	Principal string `json:"principal"`
	Via       string `json:"via"`
	Inactive  bool   `json:"inactive"`
}

func (heldGrantView) Header() []string { return []string{"SCOPE", "PRINCIPAL", "ROLE", "THROUGH"} }

func (v heldGrantView) Row() []string {
	if v.Inactive {
		v.Role += " (inactive)"
	}
	return []string{v.Scope, v.Principal, v.Role, v.Via}
}

func (a *app) grant() *cobra.Command {
	request := &v1.ListGrantsRequest{PageSize: cmdutil.FullPage}
	list := a.Command("list [NS[/REPO]]", "Show who has which role, and why", func(ctx context.Context, api *client.Client, args []string) error {
		request.Scope = strings.Join(args, "")
		views, err := cmdutil.First(client.All(ctx, api.Auth.ListGrants, request, (*v1.ListGrantsResponse).GetGrants), 0, func(held *v1.HeldGrant) heldGrantView {
			return heldGrantView{viewGrant(held.GetGrant()), held.GetPrincipal(), held.GetVia(), held.GetInactive()}
		})
		if err != nil {
			return err
		}
		return cmdutil.PrintList(a.App, views)
	})
	list.Flags().StringVar(&request.Principal, "principal", "", "only this principal's, or with group:NAME a group's and its members'")
	remove := a.Command("remove PRINCIPAL NS[/REPO]", "Take away the role on a scope, from scoped tokens too", func(ctx context.Context, api *client.Client, args []string) error {
		if _, err := api.Auth.RemoveGrant(ctx, &v1.RemoveGrantRequest{Principal: args[0], Scope: args[1]}); err != nil {
			return err
		}
		a.remarkOnOtherRoles(ctx, api, args[0], args[1])
		return a.Done("Removed the role of %s on %s.", args[0], args[1])
	})
	return cmdutil.Group("grant", "See and change what principals and groups may do", list,
		a.Command("set PRINCIPAL ROLE:NS[/REPO]", "Give a role to a principal or to group:NAME, in place of any on the same scope", a.setGrant), remove)
}

func (a *app) setGrant(ctx context.Context, api *client.Client, args []string) error {
	grant, err := shorthand.ParseGrant(args[1])
	if err != nil {
		return err
	}
	set, err := api.Auth.SetGrant(ctx, &v1.SetGrantRequest{Principal: args[0], Role: grant.GetRole(), Scope: grant.GetScope()})
	if err != nil {
		return err
	}
	if set.GetConfinedTo() != "" {
		a.remark("Its tokens of the namespace %s stay inside that. `stowage token create %s` makes one that has this role.", set.GetConfinedTo(), args[0])
	}
	return a.Done("%s is now %s on %s.", args[0], cmdutil.Word(grant.GetRole()), grant.GetScope())
}

// remarkOnOtherRoles says nothing if the caller has just removed its own right to ask.
func (a *app) remarkOnOtherRoles(ctx context.Context, api *client.Client, principal, scope string) {
	left, _ := api.Auth.ListGrants(ctx, &v1.ListGrantsRequest{Scope: scope, Principal: principal})
	for _, held := range left.GetGrants() {
		if held.GetPrincipal() == principal {
			a.remark("%s", cmdutil.Printable(strings.TrimSuffix("It still has "+shorthand.FormatGrant(held.GetGrant())+" through "+held.GetVia(), " through ")+"."))
		}
	}
}
