package wire

import (
	"context"
	"sync/atomic"

	"connectrpc.com/connect/v2"
)

const (
	// addressHeader has the address of a shim's client. It counts only beside relayKeyHeader, which has shim_key.
	addressHeader  = "Stowage-Client-Address"
	relayKeyHeader = "Stowage-Relay-Key"
)

// Visitor is the client of an HTTP connection or request. Calls within the process inherit it.
type Visitor struct {
	Address string
	// principal may be set by any goroutine that works on the request.
	principal atomic.Pointer[string]
}

type visitorKey struct{}

// WithVisitor is for the server that takes the request.
func WithVisitor(ctx context.Context, visitor *Visitor) context.Context {
	return context.WithValue(ctx, visitorKey{}, visitor)
}

// AddressOf returns the visitor's, or "".
func AddressOf(ctx context.Context) string {
	if visitor, ok := ctx.Value(visitorKey{}).(*Visitor); ok {
		return visitor.Address
	}
	return ""
}

// NotePrincipal says who the visitor has turned out to be. Anonymous calls on the way change nothing.
func NotePrincipal(ctx context.Context, name string) {
	if visitor, ok := ctx.Value(visitorKey{}).(*Visitor); ok && name != "" && visitor.Principal() != name {
		visitor.principal.Store(new(name))
	}
}

// Principal is empty until it is known.
func (v *Visitor) Principal() string {
	if name := v.principal.Load(); name != nil {
		return *name
	}
	return ""
}

// RelayAddress sends the visitor's address to a backend in another process.
func RelayAddress(shimKey string) connect.ClientInterceptor {
	return func(next connect.ClientFunc) connect.ClientFunc {
		return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
			if address := AddressOf(ctx); address != "" {
				info, _ := connect.CallInfoForClientContext(ctx)
				info.RequestHeader().Set(addressHeader, address)
				info.RequestHeader().Set(relayKeyHeader, shimKey)
			}
			return next(ctx, spec)
		}
	}
}
