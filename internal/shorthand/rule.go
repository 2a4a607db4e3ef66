package shorthand

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// Platform says what a rule's Subject names.
type Platform string

// The platforms. Their texts are flags of `stowage trust add`.
const (
	Other       Platform = ""
	GitHub      Platform = "github"
	GitHubOwner Platform = "github-owner"
	GitLab      Platform = "gitlab"
	GitLabGroup Platform = "gitlab-group"
	Kubernetes  Platform = "kubernetes"
)

// forge binds ids, since a name that is given up can be taken by anyone.
type forge struct{ issuer, idClaim, findID string }

const (
	gitHubIssuer = "https://token.actions.githubusercontent.com"
	gitLabIssuer = "https://gitlab.com"
)

var forges = map[Platform]forge{
	GitHub:      {gitHubIssuer, "repository_id", "`gh api repos/OWNER/REPO --jq .id` prints it"},
	GitHubOwner: {gitHubIssuer, "repository_owner_id", "`gh api users/OWNER --jq .id` prints it"},
	GitLab:      {gitLabIssuer, "project_id", "it is under the project's Settings, General"},
	GitLabGroup: {gitLabIssuer, "namespace_id", "it is under the group's Settings, General"},
}

var (
	isNumber       = regexp.MustCompile(`^[0-9]+$`).MatchString
	serviceAccount = regexp.MustCompile(`^(?:system:serviceaccount:)?([a-z0-9-]+)[/:]([a-z0-9.*?-]+)$`)
)

// Rule is a trust rule as it is typed.
type Rule struct {
	Name, Issuer, Audience string
	// Claims are "CLAIM=PATTERN", and Grants "ROLE:SCOPE".
	Claims, Grants []string

	Platform Platform
	// Subject is an id, or for Kubernetes "NAMESPACE/SERVICE_ACCOUNT".
	Subject                  string
	Branch, Tag, Environment string
}

// Expand spells the rule out. Its audience defaults to the registry's URL.
func (r Rule) Expand(registry string) (rule *v1.TrustRule, err error) {
	rule = &v1.TrustRule{Name: r.Name, Issuer: cmp.Or(r.Issuer, forges[r.Platform].issuer), Audience: cmp.Or(r.Audience, registry)}
	claims, err := r.platformClaims()
	if err != nil {
		return nil, err
	}
	if rule.GetIssuer() == "" {
		return nil, errors.New("the rule needs an issuer, which is the claim iss of the job's ID token")
	}
	for _, text := range append(claims, r.Claims...) {
		claim, pattern, ok := strings.Cut(text, "=")
		if !ok {
			return nil, fmt.Errorf("a claim is NAME=PATTERN, not %.80q", text)
		}
		rule.Claims = append(rule.Claims, &v1.ClaimPattern{Claim: strings.TrimSpace(claim), Pattern: strings.TrimSpace(pattern)})
	}
	rule.Grants, err = ParseGrants(r.Grants)
	return rule, err
}

func (r Rule) platformClaims() ([]string, error) {
	if forge, isForge := forges[r.Platform]; isForge {
		return r.forgeClaims(forge)
	}
	switch account := serviceAccount.FindStringSubmatch(r.Subject); {
	case r.Branch+r.Tag+r.Environment != "":
		return nil, errors.New("a branch, a tag and an environment are only for GitHub and GitLab")
	case r.Platform == Kubernetes && account != nil:
		return []string{"sub=system:serviceaccount:" + account[1] + ":" + account[2]}, nil
	case r.Platform == Kubernetes:
		return nil, fmt.Errorf("a service account is NAMESPACE/NAME, not %.80q", r.Subject)
	case r.Platform != Other || r.Subject != "":
		return nil, errors.New("an id or a service account needs a platform: GitHub, GitLab or Kubernetes")
	}
	return nil, nil
}

func (r Rule) forgeClaims(forge forge) ([]string, error) {
	if !isNumber(r.Subject) {
		return nil, fmt.Errorf("give the numeric id in place of %.80q, since a name can pass to someone else: %s", r.Subject, forge.findID)
	}
	claims := []string{forge.idClaim + "=" + r.Subject}
	if r.Environment != "" {
		claims = append(claims, "environment="+r.Environment)
	}
	kind, prefix, ref := "branch", "refs/heads/", r.Branch
	if r.Tag != "" {
		kind, prefix, ref = "tag", "refs/tags/", r.Tag
	}
	switch ref = strings.TrimPrefix(ref, prefix); {
	case r.Branch != "" && r.Tag != "":
		return nil, errors.New("a job runs for a branch or for a tag: make a rule for each")
	case r.Branch+r.Tag == "":
		return claims, nil
	case ref == "":
		return nil, fmt.Errorf("the name of the %s is empty", kind)
	case forge.issuer == gitHubIssuer:
		return append(claims, "ref="+prefix+ref), nil
	}
	// Without the type, a tag could pass for a branch of its name.
	return append(claims, "ref="+ref, "ref_type="+kind), nil
}

// FormatClaims writes a rule's claims as Rule has them.
func FormatClaims(rule *v1.TrustRule) (claims []string) {
	for _, one := range rule.GetClaims() {
		claims = append(claims, one.GetClaim()+"="+one.GetPattern())
	}
	return claims
}
