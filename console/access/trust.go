package access

import (
	"context"

	"github.com/stowage-registry/stowage/console/ui"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/shorthand"
)

var platformChoices = []ui.Choice{
	{Value: string(shorthand.GitHub), Label: "A repository on GitHub"},
	{Value: string(shorthand.GitHubOwner), Label: "All repositories of an owner on GitHub"},
	{Value: string(shorthand.GitLab), Label: "A project on GitLab"},
	{Value: string(shorthand.GitLabGroup), Label: "All projects right in a group on GitLab"},
	{Value: string(shorthand.Kubernetes), Label: "A service account of Kubernetes"},
	{Value: string(shorthand.Other), Label: "Another issuer"},
}

func listRules(ctx context.Context, v *ui.Visit) error { return showRules(ctx, v, nil) }

func showRules(ctx context.Context, v *ui.Visit, explained *v1.ExplainIdTokenResponse) error {
	listed, err := v.Backend.Trust.ListTrustRules(
		ctx,
		&v1.ListTrustRulesRequest{Namespace: namespaceOf(v), PageSize: ui.PageSize, PageToken: v.Field(ui.PageField)},
	)
	if err != nil {
		return err
	}
	return v.Show(v.ScopeFrame("Access"), rulesPage(v, listed, explained))
}

func explainToken(ctx context.Context, v *ui.Visit) error {
	explained, err := v.Backend.Trust.ExplainIdToken(ctx, &v1.ExplainIdTokenRequest{IdToken: v.Typed("id_token")})
	if err != nil {
		return v.Refuse(ctx, err, listRules)
	}
	return showRules(ctx, v, explained)
}

func ruleFrame(v *ui.Visit, title string) ui.Frame {
	return frameBelow(v, "Trust rules", "access/trust", title)
}

func ruleForm(_ context.Context, v *ui.Visit) error {
	return v.Show(ruleFrame(v, "New trust rule"), newRulePage(v))
}

func createRule(ctx context.Context, v *ui.Visit) error {
	f := &ui.Form{Visit: v}
	rule, err := shorthand.Rule{
		Name: v.Typed("name"), Issuer: v.Typed("issuer"), Audience: v.Typed("audience"), Claims: f.Lines("claims"), Grants: f.Lines("grants"),
		Platform: shorthand.Platform(v.Entered("platform")), Subject: v.Typed("subject"),
		Branch: v.Typed("branch"), Tag: v.Typed("tag"), Environment: v.Typed("environment"),
	}.Expand(v.Origin())
	if f.Note(err); f.Err == nil {
		_, f.Err = v.Backend.Trust.CreateTrustRule(ctx, &v1.CreateTrustRuleRequest{Rule: rule})
	}
	if f.Err != nil {
		return v.Refuse(ctx, f.Err, ruleForm)
	}
	return v.Redirect(v.To(v.Scope, "access/trust", ui.NoticeField, ui.Created))
}

func askRemoveRule(_ context.Context, v *ui.Visit) error {
	q := ui.Question{
		Title:   "Remove a trust rule",
		Lead:    "Its jobs lose their roles at once, also those that are running. This removes:",
		Removes: []string{v.Field("name")},
		Verb:    "Remove the rule",
		Action:  v.Here(),
		Back:    v.To(v.Scope, "access/trust"),
	}
	return v.Show(ruleFrame(v, q.Title), ui.QuestionPage(v, q))
}

func removeRule(ctx context.Context, v *ui.Visit) error {
	if _, err := v.Backend.Trust.DeleteTrustRule(ctx, &v1.DeleteTrustRuleRequest{Name: v.Field("name")}); err != nil {
		return v.Refuse(ctx, err, askRemoveRule)
	}
	return v.Redirect(v.To(v.Scope, "access/trust", ui.NoticeField, ui.Removed))
}

func listIssuers(ctx context.Context, v *ui.Visit) error {
	listed, err := v.Backend.Trust.ListIssuers(ctx, &v1.ListIssuersRequest{})
	if err != nil {
		return err
	}
	return v.Show(v.ScopeFrame("Access"), issuersPage(v, listed.GetIssuers()))
}

func setIssuer(ctx context.Context, v *ui.Visit) error {
	issuer := &v1.Issuer{Url: v.Typed("url"), Authorities: v.Typed("authorities"), Keys: v.Typed("keys")}
	if _, err := v.Backend.Trust.SetIssuer(ctx, &v1.SetIssuerRequest{Issuer: issuer}); err != nil {
		return v.Refuse(ctx, err, listIssuers)
	}
	return v.Redirect(v.To(ui.Instance, "access/issuers", ui.NoticeField, ui.Saved))
}

// removeIssuer does not ask first: the registry refuses while any rule names the issuer.
func removeIssuer(ctx context.Context, v *ui.Visit) error {
	if _, err := v.Backend.Trust.DeleteIssuer(ctx, &v1.DeleteIssuerRequest{Url: v.Field("url")}); err != nil {
		return v.Refuse(ctx, err, listIssuers)
	}
	return v.Redirect(v.To(ui.Instance, "access/issuers", ui.NoticeField, ui.Removed))
}
