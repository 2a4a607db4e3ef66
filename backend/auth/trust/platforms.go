package trust

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/stowage-registry/stowage/backend/auth/oidc"
)

// platform is an issuer that gives a token to anyone who has an account.
type platform struct {
	name     string
	isIssuer func(url string) bool
	// telltale is a claim that only its tokens have.
	telltale string
	// owners are claims whose whole value names one, and paths those that start with "OWNER/".
	owners, paths []string
	// subjectPrefix comes before such a path in the claim sub.
	subjectPrefix string
}

var platforms = []platform{
	{
		name: "GitHub", telltale: "repository_owner", subjectPrefix: "repo:",
		isIssuer: regexp.MustCompile(`(?i)^https://token\.actions\.|/_services/token$`).MatchString,
		owners:   []string{"repository_id", "repository_owner_id", "repository_owner"},
		// job_workflow_ref is not among them, since anyone can call a public workflow.
		paths: []string{"repository", "workflow_ref"},
	},
	{
		name: "GitLab", telltale: "project_path", subjectPrefix: "project_path:",
		isIssuer: regexp.MustCompile(`(?i)^https://gitlab\.`).MatchString,
		owners:   []string{"project_id", "namespace_id", "namespace_path", "job_project_id", "job_namespace_id", "job_namespace_path"},
		paths:    []string{"project_path", "namespace_path", "job_project_path", "job_namespace_path"},
	},
}

// eventsOfStrangers run with a GitHub repository's own claims, for a pull request from anyone.
var eventsOfStrangers = []string{"pull_request_target", "workflow_run"}

func (p platform) fixesOwner(condition oidc.Condition) bool {
	literal := condition.Pattern
	if at := strings.IndexAny(literal, wildcards); at >= 0 {
		literal = literal[:at]
	}
	if condition.Claim == "sub" {
		path, found := strings.CutPrefix(literal, p.subjectPrefix)
		return found && strings.Index(path, "/") > 0
	}
	return slices.Contains(p.owners, condition.Claim) && literal == condition.Pattern ||
		slices.Contains(p.paths, condition.Claim) && strings.Index(literal, "/") > 0
}

func (p platform) unboundReason() string {
	return fmt.Sprintf("any account on %s could meet this rule: it must bind %s or %s to one value", p.name, p.owners[0], p.owners[1])
}
