// Package wire has what the backend and its own callers agree on beside the protos: who
// a call is made for, and the headers that say so.
package wire

import (
	"context"
	"encoding/base64"
	"strings"
	"unicode"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const (
	// FormatHeader names the only repository format that a caller understands.
	FormatHeader = "Stowage-Format"
	// ShimKeyHeader carries the setting shim_key.
	ShimKeyHeader = "Stowage-Shim-Key"
	// MeteredHeader carries shim_key too. It says that the shim counts the request towards the limits on reads.
	MeteredHeader = "Stowage-Metered"
	// ViaHeader names the virtual repository that a call is made for, so that its blocks apply.
	ViaHeader = "Stowage-Via"
	// IncludeBlockedHeader with the value true lets an admin read what blocks and minimum age refuse.
	IncludeBlockedHeader = "Stowage-Include-Blocked"
	// ImportHeader names the registry that an admin's write is copied from.
	ImportHeader = "Stowage-Import"
)

// ImportedField has the value of ImportHeader among an event's changes.
const ImportedField = "imported_from"

// TokenPrefix starts every token that Stowage issues, so that secret scanners recognize a leaked one.
const TokenPrefix = "stw_"

// IsForeign reports whether a token that is not valid was meant for another registry, as
// opposed to one of ours that has ended.
func IsForeign(token string) bool { return !strings.HasPrefix(token, TokenPrefix) }

// MaxTokenBytes bounds any credential, of which ID tokens are the longest.
const MaxTokenBytes = 16 << 10

// IsIDToken reports whether a credential has the shape of a signed JWT.
func IsIDToken(token string) bool {
	return strings.HasPrefix(token, "ey") && strings.Count(token, ".") == 2
}

// Caller is who a program calls for, when it serves others as a shim does.
type Caller struct {
	// Token is empty for an anonymous caller.
	Token string
	// Format, when set, makes repositories of other formats not found.
	Format v1.Format
	// ShimKey, when set, lets the program fill remote repositories.
	ShimKey string
	// MeterKey is the shim key of a program that calls AdmitRead itself.
	MeterKey string
}

type (
	callerKey         struct{}
	viaKey            struct{}
	includeBlockedKey struct{}
	importKey         struct{}
)

// WithImport sends ImportHeader with the calls under ctx.
func WithImport(ctx context.Context, source string) context.Context {
	return context.WithValue(ctx, importKey{}, source)
}

// WithVia sends ViaHeader with the calls under ctx.
func WithVia(ctx context.Context, repository string) context.Context {
	return context.WithValue(ctx, viaKey{}, repository)
}

// IncludeBlocked sends IncludeBlockedHeader with the calls under ctx.
func IncludeBlocked(ctx context.Context) context.Context {
	return context.WithValue(ctx, includeBlockedKey{}, true)
}

// WithCaller makes the calls under ctx for the caller, in place of the client's own token.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns what WithCaller has set.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

// TokenFromHeader reads an Authorization header: a Bearer token, or the password
// of Basic credentials with any user name.
func TokenFromHeader(authorization string) (token string, ok bool) {
	scheme, value, _ := strings.Cut(authorization, " ")
	value = strings.TrimSpace(value)
	switch {
	case strings.EqualFold(scheme, "Bearer"):
		return value, value != ""
	case strings.EqualFold(scheme, "Basic"):
		decoded, err := base64.StdEncoding.DecodeString(value)
		_, token, _ = strings.Cut(string(decoded), ":")
		// A token read from a file often keeps its line ending.
		token = strings.TrimSpace(token)
		return token, err == nil && token != "" && !strings.ContainsFunc(token, unicode.IsControl)
	}
	return "", false
}
