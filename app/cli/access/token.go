package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/shorthand"
)

type tokenView struct {
	ID          string      `json:"id"`
	Principal   string      `json:"principal"`
	Description string      `json:"description"`
	CreatedAt   *time.Time  `json:"created_at"`
	ExpiresAt   *time.Time  `json:"expires_at"`
	RevokedAt   *time.Time  `json:"revoked_at"`
	LastUsedAt  *time.Time  `json:"last_used_at"`
	Grants      []grantView `json:"grants"`
	Scoped      bool        `json:"scoped"`
	Namespace   string      `json:"namespace,omitempty"`
	ParentID    string      `json:"parent_id,omitempty"`
	Secret      string      `json:"secret,omitempty"`
}

func viewToken(token *v1.Token) tokenView {
	return tokenView{
		ID: token.GetId(), Principal: token.GetPrincipal(), Description: token.GetDescription(), CreatedAt: cmdutil.TimeOf(token.GetCreateTime()),
		ExpiresAt: cmdutil.TimeOf(token.GetExpireTime()), RevokedAt: cmdutil.TimeOf(token.GetRevokeTime()), LastUsedAt: cmdutil.TimeOf(token.GetLastUseTime()),
		Grants: cmdutil.Mapped(token.GetGrants(), viewGrant), Scoped: token.GetScoped(), Namespace: token.GetNamespace(), ParentID: token.GetParentId(),
	}
}

func (tokenView) Header() []string {
	return []string{"ID", "PRINCIPAL", "CREATED", "LAST USED", "EXPIRES", "REVOKED", "MAY", "DESCRIPTION"}
}

func (v tokenView) Row() []string {
	may := showGrants(v.Grants)
	if v.Scoped {
		may = "only " + cmp.Or(may, "public content")
	}
	return []string{
		v.ID, v.Principal, cmdutil.ShowTime(v.CreatedAt), cmdutil.ShowTime(v.LastUsedAt), cmdutil.ShowTime(v.ExpiresAt), cmdutil.ShowTime(v.RevokedAt), may, v.Description,
	}
}

const lastAdminWarning = "That was the last token of an admin of the instance. On the server, `stowage admin reset-token` makes a new one."

func (a *app) token() *cobra.Command {
	request := &v1.ListTokensRequest{}
	list := a.Command("list [PRINCIPAL]", "List tokens, and what each may do", func(ctx context.Context, api *client.Client, args []string) error {
		request.Principal = strings.Join(args, "")
		tokens, err := client.Collect(client.All(ctx, api.Auth.ListTokens, request, (*v1.ListTokensResponse).GetTokens))
		if err != nil {
			return err
		}
		return cmdutil.PrintList(a.App, cmdutil.Mapped(tokens, viewToken))
	})
	list.Flags().StringVar(&request.Namespace, "namespace", "", "those of this namespace's service principals")
	revoke := a.Command("revoke ID", "Revoke a token, and those that it has made", func(ctx context.Context, api *client.Client, args []string) error {
		revoked, err := api.Auth.RevokeToken(ctx, &v1.RevokeTokenRequest{Id: args[0]})
		if err != nil {
			return err
		}
		if revoked.GetWasLastAdminToken() {
			a.remark(lastAdminWarning)
		}
		return a.Done("Revoked token %s.", args[0])
	})
	return cmdutil.Group("token", "Manage tokens", a.createToken(), list, a.rotateToken(), a.narrowToken(), revoke)
}

func (a *app) createToken() *cobra.Command {
	var grants []string
	request := &v1.CreateTokenRequest{}
	command := a.Command("create [PRINCIPAL]", "Create a token, by default your own, and print its secret", func(ctx context.Context, api *client.Client, args []string) (err error) {
		// With a variable unset, a script would get a token with all the principal's rights, or the caller's.
		if grants != nil && len(grants) == 0 {
			return errors.New("--grant is empty")
		}
		if request.Principal = strings.Join(args, ""); len(args) > 0 && request.GetPrincipal() == "" {
			return errors.New("the principal's name is empty")
		}
		if request.Grants, err = shorthand.ParseGrants(grants); err != nil {
			return err
		}
		created, err := api.Auth.CreateToken(ctx, request)
		if err != nil {
			return err
		}
		return a.printSecret(created.GetToken(), created.GetSecret())
	})
	command.Flags().StringSliceVar(&grants, "grant", nil,
		"`ROLE:NS[/REPO]` or ROLE:*, for a new principal or else for this token alone; repeatable")
	ttlFlag(command, &request.Ttl, &request.NeverExpires)
	command.Flags().StringVar(&request.Description, "description", "", "what it is for")
	command.Flags().StringVar(&request.Namespace, "namespace", "", "let this namespace's admins manage the principal, and keep the token inside it")
	return command
}

func (a *app) printSecret(token *v1.Token, secret string) error {
	shown := viewToken(token)
	if shown.Secret = secret; a.AsJSON {
		return cmdutil.PrintJSON(a.App, shown)
	}
	a.remarkOnEnd(token)
	_, err := fmt.Fprintln(a.Stdout, secret)
	return err
}

func (a *app) remarkOnEnd(token *v1.Token) {
	if token.GetExpireTime() != nil {
		a.remark("It expires on %s.", cmdutil.ShowTime(cmdutil.TimeOf(token.GetExpireTime())))
	}
	if token.GetParentId() != "" {
		a.remark("It also ends with the token %s, which made it.", token.GetParentId())
	}
}

func (a *app) rotateToken() *cobra.Command {
	var overlap cmdutil.Age
	command := a.Command("rotate ID", "Replace a token by one with the same rights, and print its secret", func(ctx context.Context, api *client.Client, args []string) error {
		rotated, err := api.Auth.RotateToken(ctx, &v1.RotateTokenRequest{Id: args[0], Overlap: overlap.Proto()})
		if err != nil {
			return err
		}
		return a.printSecret(rotated.GetToken(), rotated.GetSecret())
	})
	command.Flags().Var(&overlap, "overlap", "how long the old one goes on working, up to 7d")
	return command
}

func (a *app) narrowToken() *cobra.Command {
	return a.Command("narrow ID ROLE:NS[/REPO]...", "Leave a token only these roles; its secret stays", func(ctx context.Context, api *client.Client, args []string) error {
		grants, err := shorthand.ParseGrants(args[1:])
		if err != nil {
			return err
		}
		narrowed, err := api.Auth.NarrowToken(ctx, &v1.NarrowTokenRequest{Id: args[0], Grants: grants})
		if err != nil {
			return err
		}
		return cmdutil.PrintOne(a.App, viewToken(narrowed.GetToken()))
	})
}

func ttlFlag(command *cobra.Command, ttl **durationpb.Duration, never *bool) {
	const usage = "how long the token lasts: a `duration` such as 12h or 30d, or never (default 90d; never for a program's, if an admin of the instance or setup makes it)"
	command.Flags().Func("ttl", usage, func(text string) error {
		var span cmdutil.Age
		if !strings.EqualFold(text, "never") {
			if err := span.Set(text); err != nil {
				return err
			}
		}
		if *never = span == 0; !*never {
			*ttl = span.Proto()
		}
		return nil
	})
}
