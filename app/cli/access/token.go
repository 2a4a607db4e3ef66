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
	Secret      string      `json:"secret,omitempty"`
}

func viewToken(token *v1.Token) tokenView {
	return tokenView{
		ID: token.GetId(), Principal: token.GetPrincipal(), Description: token.GetDescription(), CreatedAt: cmdutil.TimeOf(token.GetCreateTime()),
		ExpiresAt: cmdutil.TimeOf(token.GetExpireTime()), RevokedAt: cmdutil.TimeOf(token.GetRevokeTime()), LastUsedAt: cmdutil.TimeOf(token.GetLastUseTime()),
		Grants: cmdutil.Mapped(token.GetGrants(), viewGrant), Scoped: token.GetScoped(),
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

func (a *app) token() *cobra.Command {
	list := a.Command("list [PRINCIPAL]", "List tokens, and what each may do", func(ctx context.Context, api *client.Client, args []string) error {
		request := &v1.ListTokensRequest{Principal: strings.Join(args, "")}
		tokens, err := client.Collect(client.All(ctx, api.Auth.ListTokens, request, (*v1.ListTokensResponse).GetTokens))
		if err != nil {
			return err
		}
		return cmdutil.PrintList(a.App, cmdutil.Mapped(tokens, viewToken))
	})
	revoke := a.Command("revoke ID", "Revoke a token", func(ctx context.Context, api *client.Client, args []string) error {
		if _, err := api.Auth.RevokeToken(ctx, &v1.RevokeTokenRequest{Id: args[0]}); err != nil {
			return err
		}
		return a.Done("Revoked token %s.", args[0])
	})
	return cmdutil.Group("token", "Manage tokens", a.createToken(), list, revoke)
}

func (a *app) createToken() *cobra.Command {
	var grants []string
	request := &v1.CreateTokenRequest{}
	command := a.Command("create PRINCIPAL", "Create a token and print its secret", func(ctx context.Context, api *client.Client, args []string) error {
		request.Principal = args[0]
		if grants != nil && len(grants) == 0 {
			// With a variable unset, a script would get a token with all the principal's rights.
			return errors.New("--grant is empty")
		}
		for _, text := range grants {
			grant, err := parseGrant(text)
			if err != nil {
				return err
			}
			request.Grants = append(request.Grants, grant)
		}
		created, err := api.Auth.CreateToken(ctx, request)
		if err != nil {
			return err
		}
		if !a.AsJSON {
			_, err = fmt.Fprintln(a.Stdout, created.GetSecret())
			return err
		}
		shown := viewToken(created.GetToken())
		shown.Secret = created.GetSecret()
		return cmdutil.PrintJSON(a.App, shown)
	})
	command.Flags().StringSliceVar(&grants, "grant", nil,
		"`ROLE:NS[/REPO]` or ROLE:*, for a new principal or else for this token alone; repeatable")
	ttlFlag(command, &request.Ttl)
	command.Flags().StringVar(&request.Description, "description", "", "what it is for")
	return command
}

// ttlFlag leaves the duration nil for a token that never expires.
func ttlFlag(command *cobra.Command, ttl **durationpb.Duration) {
	command.Flags().Func("ttl", "how long the token lasts, a `duration` such as 720h or 30d (default for ever)", func(text string) error {
		var span cmdutil.Age
		if err := span.Set(text); err != nil || span == 0 {
			return err
		}
		*ttl = span.Proto()
		return nil
	})
}
