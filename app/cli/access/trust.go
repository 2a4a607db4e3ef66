package access

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stowage-registry/stowage/app/cli/cmdutil"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/shorthand"
)

type ruleView struct {
	Name     string      `json:"name"`
	Issuer   string      `json:"issuer"`
	Audience string      `json:"audience"`
	Claims   []string    `json:"claims"`
	Grants   []grantView `json:"grants"`
}

func viewRule(rule *v1.TrustRule) ruleView {
	return ruleView{rule.GetName(), rule.GetIssuer(), rule.GetAudience(), shorthand.FormatClaims(rule), cmdutil.Mapped(rule.GetGrants(), viewGrant)}
}

func (ruleView) Header() []string { return []string{"NAME", "ISSUER", "AUDIENCE", "CLAIMS", "GRANTS"} }

func (v ruleView) Row() []string {
	return []string{v.Name, v.Issuer, v.Audience, strings.Join(v.Claims, " "), showGrants(v.Grants)}
}

func listRules(ctx context.Context, api *client.Client, namespace string) ([]ruleView, error) {
	request := &v1.ListTrustRulesRequest{Namespace: namespace, PageSize: cmdutil.FullPage}
	return cmdutil.First(client.All(ctx, api.Trust.ListTrustRules, request, (*v1.ListTrustRulesResponse).GetRules), 0, viewRule)
}

func (a *app) trust() *cobra.Command {
	list := a.Command("list [NS]", "List the rules that you manage", func(ctx context.Context, api *client.Client, args []string) error {
		rules, err := listRules(ctx, api, strings.Join(args, ""))
		if err != nil {
			return err
		}
		return cmdutil.PrintList(a.App, rules)
	})
	return cmdutil.Group("trust", "Let jobs in with their platform's ID tokens, and no stored secret", a.addRule(), list,
		a.Command("remove NAME", "Remove a rule, and its roles from running jobs", a.removeRule),
		a.Command("explain", "Say what your rules make of the ID token on standard input", a.explain),
		a.Command("exchange", "Print a token of an hour for the ID token in STOWAGE_TOKEN", a.exchange))
}

func (a *app) addRule() *cobra.Command {
	var typed shorthand.Rule
	var flags *pflag.FlagSet
	command := a.Command("add NAME", "Give roles to the jobs whose ID tokens have certain claims", func(ctx context.Context, api *client.Client, args []string) (err error) {
		// With a variable unset, a script would make a rule that binds less than was meant.
		flags.Visit(func(flag *pflag.Flag) {
			if flag.Value.Type() == "string" && flag.Value.String() == "" {
				err = fmt.Errorf("--%s is empty", flag.Name)
			}
		})
		if err != nil {
			return err
		}
		typed.Name = args[0]
		rule, err := typed.Expand(a.Target().URL)
		if err != nil {
			return err
		}
		created, err := api.Trust.CreateTrustRule(ctx, &v1.CreateTrustRuleRequest{Rule: rule})
		if err != nil {
			return err
		}
		return cmdutil.PrintOne(a.App, viewRule(created.GetRule()))
	})
	flags = command.Flags()
	flags.StringVar(&typed.Issuer, "issuer", "", "the `URL` in the claim iss; GitHub and GitLab have a default")
	flags.StringVar(&typed.Audience, "audience", "", "the claim aud (default the registry's URL); npm's exchange has npm:HOSTNAME")
	flags.StringArrayVar(&typed.Claims, "claim", nil, "`NAME=PATTERN`, in which * is any text; repeatable")
	flags.StringSliceVar(&typed.Grants, "grant", nil, "`ROLE:NS[/REPO]`; repeatable")
	for platform, usage := range map[shorthand.Platform]string{
		shorthand.GitHub: "jobs of the GitHub repository with this numeric `id`", shorthand.GitHubOwner: "jobs of any repository of the GitHub owner with this `id`",
		shorthand.GitLab: "jobs of the GitLab project with this numeric `id`", shorthand.GitLabGroup: "jobs of any project right in the GitLab group with this `id`",
		shorthand.Kubernetes: "pods of the service account `NAMESPACE/NAME`; needs --issuer",
	} {
		flags.Func(string(platform), usage, func(subject string) error {
			if typed.Platform != shorthand.Other {
				return fmt.Errorf("a rule is for one platform, and this one has --%s", typed.Platform)
			}
			typed.Platform, typed.Subject = platform, subject
			return nil
		})
	}
	flags.StringVar(&typed.Branch, "branch", "", "for GitHub and GitLab, only on branches that match this `pattern`")
	flags.StringVar(&typed.Tag, "tag", "", "for GitHub and GitLab, only for tags that match this `pattern`")
	flags.StringVar(&typed.Environment, "environment", "", "for GitHub and GitLab, only in this environment")
	return command
}

// removeRule also takes the name as it was given to add, if only one rule has that.
func (a *app) removeRule(ctx context.Context, api *client.Client, args []string) error {
	name := args[0]
	rules, err := listRules(ctx, api, "")
	if err != nil {
		return err
	}
	rules = slices.DeleteFunc(rules, func(rule ruleView) bool { return rule.Name != name && !strings.HasSuffix(rule.Name, "/"+name) })
	if len(rules) == 1 {
		name = rules[0].Name
	}
	if _, err := api.Trust.DeleteTrustRule(ctx, &v1.DeleteTrustRuleRequest{Name: name}); err != nil {
		return err
	}
	return a.Done("Removed the trust rule %s.", name)
}

type verdictView struct {
	Rule     string   `json:"rule"`
	Failures []string `json:"failures"`
}

func (verdictView) Header() []string { return []string{"RULE", "VERDICT"} }

func (v verdictView) Row() []string {
	if len(v.Failures) == 0 {
		return []string{v.Rule, "accepts it"}
	}
	return []string{v.Rule, strings.Join(v.Failures, "; ")}
}

func (a *app) explain(ctx context.Context, api *client.Client, _ []string) error {
	token, err := a.readToken()
	if err != nil {
		return err
	}
	found, err := api.Trust.ExplainIdToken(ctx, &v1.ExplainIdTokenRequest{IdToken: token})
	if err != nil {
		return err
	}
	verdicts := cmdutil.Mapped(found.GetVerdicts(), func(v *v1.TrustVerdict) verdictView {
		return verdictView{v.GetRule(), append([]string{}, v.GetFailures()...)}
	})
	if a.AsJSON {
		return cmdutil.PrintJSON(a.App, struct {
			Job      string        `json:"job"`
			Expired  bool          `json:"expired"`
			Verdicts []verdictView `json:"verdicts"`
		}{found.GetJob(), found.GetExpired(), verdicts})
	}
	if len(verdicts) == 0 {
		return errors.New("no rule that you manage is for the issuer of this token")
	}
	return cmdutil.PrintWithList(a.App, [][]string{{"JOB", found.GetJob()}, {"EXPIRED", fmt.Sprint(found.GetExpired())}}, verdicts)
}

func (a *app) exchange(ctx context.Context, api *client.Client, _ []string) error {
	exchanged, err := api.Trust.ExchangeIdToken(ctx, &v1.ExchangeIdTokenRequest{})
	if err != nil {
		return err
	}
	if a.AsJSON {
		return cmdutil.PrintJSON(a.App, struct {
			Secret    string    `json:"secret"`
			ExpiresAt time.Time `json:"expires_at"`
		}{exchanged.GetSecret(), exchanged.GetExpireTime().AsTime()})
	}
	_, err = fmt.Fprintln(a.Stdout, exchanged.GetSecret())
	return err
}
