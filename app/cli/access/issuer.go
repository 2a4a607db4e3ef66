package access

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/textfile"
)

type issuerView struct {
	URL            string `json:"url"`
	HasAuthorities bool   `json:"has_authorities"`
	HasKeys        bool   `json:"has_keys"`
}

func (issuerView) Header() []string { return []string{"URL", "KEYS"} }

func (v issuerView) Row() []string {
	switch {
	case v.HasKeys:
		return []string{v.URL, "fixed"}
	case v.HasAuthorities:
		return []string{v.URL, "fetched, with its own certificate authority"}
	}
	return []string{v.URL, "fetched"}
}

func (a *app) issuer() *cobra.Command {
	issuer := &v1.Issuer{}
	add := a.Command("add URL", "Let namespaces' admins make trust rules for an issuer, or replace its settings", func(ctx context.Context, api *client.Client, args []string) error {
		issuer.Url = args[0]
		if _, err := api.Trust.SetIssuer(ctx, &v1.SetIssuerRequest{Issuer: issuer}); err != nil {
			return err
		}
		return a.Done("Trust rules can name %s.", args[0])
	})
	add.Flags().Func("ca-file", "a PEM `file` of more certificate authorities for reaching it", readInto(&issuer.Authorities))
	add.Flags().Func("keys-file", "a `file` with its JSON Web Key Set, if the registry cannot fetch that", readInto(&issuer.Keys))
	list := a.Command("list", "List the issuers that trust rules can name", func(ctx context.Context, api *client.Client, _ []string) error {
		listed, err := api.Trust.ListIssuers(ctx, &v1.ListIssuersRequest{})
		if err != nil {
			return err
		}
		return cmdutil.PrintList(a.App, cmdutil.Mapped(listed.GetIssuers(), func(one *v1.Issuer) issuerView {
			return issuerView{one.GetUrl(), one.GetAuthorities() != "", one.GetKeys() != ""}
		}))
	})
	remove := a.Command("remove URL", "Remove an issuer that no rule names", func(ctx context.Context, api *client.Client, args []string) error {
		if _, err := api.Trust.DeleteIssuer(ctx, &v1.DeleteIssuerRequest{Url: args[0]}); err != nil {
			return err
		}
		return a.Done("Removed the issuer %s.", args[0])
	})
	return cmdutil.Group("issuer", "Manage whose ID tokens the registry can believe", add, list, remove)
}

func readInto(text *string) func(file string) error {
	return func(file string) error {
		content, err := textfile.Read(file)
		if *text = string(content); err == nil && *text == "" {
			err = errors.New("the file is empty")
		}
		return err
	}
}
