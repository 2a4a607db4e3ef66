package server

import (
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// plainHost is what may go into the URLs that shims write.
var plainHost = regexp.MustCompile(`^(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::\d{1,5})?$`)

// proxies are the networks of trusted_proxies.
type proxies []netip.Prefix

func (p proxies) trust(address netip.Addr) bool {
	return slices.ContainsFunc(p, func(network netip.Prefix) bool { return network.Contains(address.Unmap().WithZone("")) })
}

// applyProxyHeaders gives a request the scheme, host and address that its client used. Only a
// trusted proxy can say that they are not the connection's own.
func (p proxies) applyProxyHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Scheme = "http"; r.TLS != nil {
			r.URL.Scheme = "https"
		}
		if len(p) > 0 {
			if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil && p.trust(peer.Addr()) {
				// A cache in front must not give one host's URLs to another.
				w.Header()["Vary"] = []string{"X-Forwarded-Host, X-Forwarded-Proto"}
				if !p.applyForwarded(r) {
					http.Error(w, "X-Forwarded-Host is not a host name with an optional port", http.StatusBadRequest)
					return
				}
			}
		}
		delete(r.Header, "X-Forwarded-For") // Nothing further on may believe it.
		next.ServeHTTP(w, r)
	})
}

func (p proxies) applyForwarded(r *http.Request) (valid bool) {
	if scheme := strings.ToLower(valuesLastFirst(r.Header["X-Forwarded-Proto"])[0]); scheme == "http" || scheme == "https" {
		r.URL.Scheme = scheme
	}
	for _, hop := range valuesLastFirst(r.Header["X-Forwarded-For"]) {
		address, err := netip.ParseAddr(hop)
		if err != nil {
			break
		}
		if r.RemoteAddr = netip.AddrPortFrom(address, 0).String(); !p.trust(address) {
			break
		}
	}
	host := valuesLastFirst(r.Header["X-Forwarded-Host"])[0]
	if host == "" {
		return true
	}
	r.Host = host
	return plainHost.MatchString(host)
}

// valuesLastFirst returns at least one value. Each proxy appends its own, so those that
// come first may be the client's invention.
func valuesLastFirst(lines []string) []string {
	values := strings.Split(strings.Join(lines, ","), ",")
	for i, value := range values {
		values[i] = strings.TrimSpace(value)
	}
	slices.Reverse(values)
	return values
}
