package oidc

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/stowage-registry/stowage/backend/fault"
)

const (
	requestTimeout = 10 * time.Second
	maxReplyBytes  = 1 << 20
	maxURLBytes    = 512
)

// ParseIssuerURL returns the URL as issuers are compared, with no slash at its end.
func ParseIssuerURL(text string) (string, error) {
	text = strings.TrimRight(strings.TrimSuffix(strings.TrimSpace(text), "/.well-known/openid-configuration"), "/")
	parsed, err := url.Parse(text)
	if err != nil || len(text) > maxURLBytes || parsed.Host == "" || parsed.User != nil || strings.ContainsAny(text, "?# ") ||
		!strings.HasPrefix(text, "https://") && !isPlainLoopback(parsed) {
		return "", fault.New(fault.InvalidArgument,
			"an issuer is an HTTPS URL such as https://id.example.com, with no credentials or query; HTTP is only for loopback")
	}
	return text, nil
}

func isPlainLoopback(address *url.URL) bool {
	return address.Scheme == "http" && (address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback())
}

// Network says how issuers are reached. Only admins of the instance name one, so it may be on any network.
type Network struct {
	// Authorities is nil for the system's.
	Authorities *x509.CertPool
	Proxy       httpproxy.Config
}

func (n Network) client(issuer string) *http.Client {
	proxy := n.Proxy.ProxyFunc()
	return &http.Client{Timeout: requestTimeout, Transport: strictTransport{
		allowsPlain: strings.HasPrefix(issuer, "http:"),
		next: &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: n.Authorities}, IdleConnTimeout: time.Minute,
			Proxy: func(request *http.Request) (*url.URL, error) { return proxy(request.URL) },
		},
	}}
}

// strictTransport also covers redirects, and the endpoints that an issuer names.
type strictTransport struct {
	allowsPlain bool
	next        http.RoundTripper
}

func (t strictTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && (!t.allowsPlain || !isPlainLoopback(request.URL)) {
		return nil, fmt.Errorf("%s is not an HTTPS URL", request.URL.Redacted())
	}
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxReplyBytes)
	}
	return response, err
}
