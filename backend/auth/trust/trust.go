// Package trust decides which ID tokens a trust rule accepts.
package trust

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/stowage-registry/stowage/backend/auth/oidc"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
)

const (
	maxConditions = 20
	maxTextBytes  = 512
	wildcards     = "*?"
)

// Conditions are what a rule asks of an ID token.
type Conditions struct {
	Issuer, Audience string
	Claims           []oidc.Condition
}

func invalid(format string, args ...any) error {
	return fault.New(fault.InvalidArgument, format, args...)
}

func checkText(what, text string) error {
	if text == "" || text != strings.TrimSpace(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return invalid("%s is empty, or has a control character or a space at one end", what)
	}
	return names.CheckText(what, text, maxTextBytes)
}

// Check refuses conditions that are malformed, or that strangers could meet.
func (c Conditions) Check() error {
	if err := cmp.Or(checkText("the audience", c.Audience), names.CheckSize("the list of claims", len(c.Claims), maxConditions)); err != nil {
		return err
	}
	if strings.Contains(c.Audience, "*") {
		return invalid("the audience is compared exactly, and is no pattern")
	}
	for i, one := range c.Claims {
		if err := checkText("a claim's name", one.Claim); err != nil {
			return err
		}
		if err := checkText("the pattern of "+one.Claim, one.Pattern); err != nil {
			return err
		}
		if slices.Contains([]string{"iss", "aud", "exp", "iat", "nbf", "jti"}, one.Claim) {
			return invalid("the claim %s does not say whose job it is: leave it out", one.Claim)
		}
		if slices.ContainsFunc(c.Claims[:i], func(other oidc.Condition) bool { return other.Claim == one.Claim }) {
			return invalid("the claim %s is named twice, and all conditions must hold: make a rule for each value", one.Claim)
		}
	}
	if !slices.ContainsFunc(c.Claims, func(one oidc.Condition) bool { return strings.Trim(one.Pattern, wildcards) != "" }) {
		return invalid("a rule must bind a claim to more than a wildcard, or it would accept every token of the issuer")
	}
	for _, p := range platforms {
		if p.isIssuer(c.Issuer) && !slices.ContainsFunc(c.Claims, p.fixesOwner) {
			return invalid("%s", p.unboundReason())
		}
	}
	return nil
}

// Failures has a sentence for each condition that a verified token of the issuer does not meet.
func (c Conditions) Failures(claims oidc.Claims) (failures []string) {
	if !slices.Contains(claims["aud"], c.Audience) {
		failures = append(failures, fmt.Sprintf("the audience is %.200q, and must be %q", strings.Join(claims["aud"], ", "), c.Audience))
	}
	for _, one := range c.Claims {
		if failure := one.Failure(claims); failure != "" {
			failures = append(failures, failure)
		}
	}
	// A company's own server can have any address, and is known only by its tokens.
	for _, p := range platforms {
		if claims.Has(p.telltale) && !slices.ContainsFunc(c.Claims, p.fixesOwner) {
			failures = append(failures, p.unboundReason())
		}
	}
	event := claims.Text("event_name")
	if slices.Contains(eventsOfStrangers, event) && !slices.Contains(c.Claims, oidc.Condition{Claim: "event_name", Pattern: event}) {
		failures = append(failures, fmt.Sprintf("the event %s can be started from a fork, and the rule does not name it as event_name", event))
	}
	return failures
}

// Concerns reports whether a job is of the owner that the rule is for, so that its admins may hear of a refusal.
func (c Conditions) Concerns(claims oidc.Claims) bool {
	return slices.ContainsFunc(c.Claims, func(one oidc.Condition) bool {
		namesOwner := one.Claim == "sub" && !strings.ContainsAny(one.Pattern, wildcards) ||
			slices.ContainsFunc(platforms, func(p platform) bool { return p.fixesOwner(one) })
		return namesOwner && one.Failure(claims) == ""
	})
}

// Job describes the run that a token is of, for the audit log.
func Job(claims oidc.Claims) string {
	var parts []string
	for _, name := range []string{"sub", "ref", "run_id", "job_id", "actor", "user_login", "kubernetes.io/pod/name"} {
		if value := claims.Text(name); value != "" {
			parts = append(parts, fmt.Sprintf("%s=%.200s", name, value))
		}
	}
	return strings.ReplaceAll(strings.Join(parts, " "), "\x00", "")
}
