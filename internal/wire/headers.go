package wire

import (
	"context"
	"net/netip"

	"connectrpc.com/connect/v2"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const authorizationHeader = "Authorization"

// Headers are those of a call that the backend reads. Each is empty if it was not sent.
type Headers struct {
	Authorization, Format, ShimKey, Metered, Via, IncludeBlocked, Import string

	address, relayKey string
}

func (h *Headers) field(name string) *string {
	switch name {
	case authorizationHeader:
		return &h.Authorization
	case FormatHeader:
		return &h.Format
	case ShimKeyHeader:
		return &h.ShimKey
	case MeteredHeader:
		return &h.Metered
	case ViaHeader:
		return &h.Via
	case IncludeBlockedHeader:
		return &h.IncludeBlocked
	case ImportHeader:
		return &h.Import
	case addressHeader:
		return &h.address
	case relayKeyHeader:
		return &h.relayKey
	}
	return nil
}

// InProcess marks a transport whose calls keep their context. That then carries their Headers, which saves two maps a call.
type InProcess struct{ connect.Transport }

type headersKey struct{}

// Identify sends the headers of a call's Caller. A call that has none sends the default token.
func Identify(transport connect.Transport, defaultToken string) connect.ClientInterceptor {
	_, inProcess := transport.(InProcess)
	return func(next connect.ClientFunc) connect.ClientFunc {
		return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
			headers := headersFor(ctx, defaultToken)
			if inProcess {
				return next(context.WithValue(ctx, headersKey{}, headers), spec)
			}
			info, _ := connect.CallInfoForClientContext(ctx)
			for _, name := range [...]string{authorizationHeader, FormatHeader, ShimKeyHeader, MeteredHeader, ViaHeader, IncludeBlockedHeader, ImportHeader} {
				if value := *headers.field(name); value != "" {
					info.RequestHeader().Set(name, value)
				}
			}
			return next(ctx, spec)
		}
	}
}

func headersFor(ctx context.Context, defaultToken string) *Headers {
	caller, ok := ctx.Value(callerKey{}).(Caller)
	if !ok {
		caller.Token = defaultToken
	}
	headers := &Headers{ShimKey: caller.ShimKey, Metered: caller.MeterKey}
	if caller.Token != "" {
		headers.Authorization = "Bearer " + caller.Token
	}
	if caller.Format != v1.Format_FORMAT_UNSPECIFIED {
		headers.Format = caller.Format.String()
	}
	headers.Via, _ = ctx.Value(viaKey{}).(string)
	headers.Import, _ = ctx.Value(importKey{}).(string)
	if ctx.Value(includeBlockedKey{}) != nil {
		headers.IncludeBlocked = "true"
	}
	return headers
}

// HeadersOf returns what a call has sent, on any transport.
func HeadersOf(ctx context.Context, info *connect.CallInfo) (sent Headers) {
	if carried, ok := ctx.Value(headersKey{}).(*Headers); ok {
		sent = *carried
	}
	for name, values := range info.RequestHeader().All() {
		if field := sent.field(name); field != nil && *field == "" && len(values) > 0 {
			*field = values[0]
		}
	}
	return sent
}

// ClientAddress returns the address that a shim has relayed, or else the visitor's own.
func (h *Headers) ClientAddress(ctx context.Context, isShimKey func(string) bool) string {
	if h.address != "" && isShimKey(h.relayKey) {
		if address, err := netip.ParseAddr(h.address); err == nil {
			return address.WithZone("").String()
		}
	}
	return AddressOf(ctx)
}
