package wire

import (
	"context"
	"net/netip"

	"connectrpc.com/connect/v2"
)

// Headers are those of a call that the backend reads. Each is empty if it was not sent.
type Headers struct {
	Authorization, Format, ShimKey, Metered, Via, IncludeBlocked, Import string

	address, relayKey string
}

// HeadersOf takes one pass, since a call has fewer headers than there are to look for.
func HeadersOf(info *connect.CallInfo) (sent Headers) {
	for name, values := range info.RequestHeader().All() {
		if len(values) == 0 {
			continue
		}
		switch value := values[0]; name {
		case "Authorization":
			sent.Authorization = value
		case FormatHeader:
			sent.Format = value
		case ShimKeyHeader:
			sent.ShimKey = value
		case MeteredHeader:
			sent.Metered = value
		case ViaHeader:
			sent.Via = value
		case IncludeBlockedHeader:
			sent.IncludeBlocked = value
		case ImportHeader:
			sent.Import = value
		case addressHeader:
			sent.address = value
		case relayKeyHeader:
			sent.relayKey = value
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
