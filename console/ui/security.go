package ui

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/stowage-registry/stowage/shims/web"
)

const maxFormBytes = 64 << 10

// contentPolicy names the one script by its hash, since 'self' would cover uploaded files too.
var contentPolicy = "default-src 'none'; script-src '" + script.integrity + "'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

func protect(header http.Header) {
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	// With no-referrer a form would send "Origin: null", which the check of origins refuses.
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
}

// crossOriginProtection trusts the external URL, for a proxy that changes the Host header.
func crossOriginProtection(externalURL string) *http.CrossOriginProtection {
	protection := http.NewCrossOriginProtection()
	if external, err := url.Parse(externalURL); err == nil && external.Host != "" {
		_ = protection.AddTrustedOrigin(external.Scheme + "://" + external.Host) // It refuses only what is not an origin.
	}
	return protection
}

// readForm refuses a change that another site has asked for, and input that is not text.
func (v *Visit) readForm() error {
	if v.origins.Check(v.R) != nil {
		return web.Refuse(http.StatusForbidden, "this request came from another site, and nothing was changed")
	}
	v.R.Body = http.MaxBytesReader(nil, v.R.Body, maxFormBytes)
	if err := v.R.ParseForm(); err != nil {
		return web.Refuse(http.StatusBadRequest, "the form or the address cannot be read: %s", err)
	}
	for name, values := range v.R.Form {
		if text := strings.Join(values, " "); !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
			return web.Refuse(http.StatusBadRequest, "the field %.40q is not UTF-8 text", name)
		}
	}
	return nil
}

// isPlainName is loose: it keeps a path segment from meaning another scope, and leaves the rest to the backend.
var isPlainName = regexp.MustCompile(`^\w[\w.-]*$`).MatchString
