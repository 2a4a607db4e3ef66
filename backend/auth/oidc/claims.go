package oidc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stowage-registry/stowage/backend/names"
)

// Claims has the values of each claim as text. A nested claim's name is joined with slashes.
type Claims map[string][]string

// ParseClaims reads the payload of an ID token.
func ParseClaims(payload []byte) (Claims, error) {
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber() // An id may have more digits than a float keeps.
	if err := decoder.Decode(&object); err != nil {
		return nil, err
	}
	claims := Claims{}
	return claims, claims.add("", object)
}

func (c Claims) add(prefix string, object map[string]any) error {
	for key, value := range object {
		name := prefix + key
		if c.Has(name) {
			return fmt.Errorf("the claim %.80q is there twice", name)
		}
		switch value := value.(type) {
		case map[string]any:
			if err := c.add(name+"/", value); err != nil {
				return err
			}
		case []any:
			c[name] = texts(value)
		case string, json.Number, bool:
			c[name] = []string{fmt.Sprint(value)}
		}
	}
	return nil
}

func texts(list []any) (values []string) {
	for _, value := range list {
		switch value.(type) {
		case string, json.Number, bool:
			values = append(values, fmt.Sprint(value))
		}
	}
	return values
}

// Has is true of an empty list too.
func (c Claims) Has(name string) bool {
	_, found := c[name]
	return found
}

// Text returns a claim's first value, or "".
func (c Claims) Text(name string) string {
	if len(c[name]) == 0 {
		return ""
	}
	return c[name][0]
}

// Condition is met by a claim that has a value which the pattern matches.
type Condition struct{ Claim, Pattern string }

// Failure says why the claims do not meet the condition, or is empty if they do.
func (c Condition) Failure(claims Claims) string {
	for _, value := range claims[c.Claim] {
		if _, matches := names.FirstMatch([]string{c.Pattern}, value); matches {
			return ""
		}
	}
	if !claims.Has(c.Claim) {
		return fmt.Sprintf("the claim %s is missing, and must be %q", c.Claim, c.Pattern)
	}
	return fmt.Sprintf("the claim %s is %.200q, and must be %q", c.Claim, strings.Join(claims[c.Claim], ", "), c.Pattern)
}
