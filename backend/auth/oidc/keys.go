package oidc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/stowage-registry/stowage/backend/fault"
)

const (
	// maxKeyAge is how long a key that the issuer has withdrawn goes on working.
	maxKeyAge = 15 * time.Minute
	// After fetchBurst fetches, an issuer gets one in each fetchInterval, whatever tokens arrive.
	fetchBurst    = 3
	fetchInterval = 10 * time.Second
	fetchTimeout  = 5 * time.Second
)

// published is what an issuer has said of itself.
type published struct {
	provider *gooidc.Provider
	metadata metadata
	keys     []jose.JSONWebKey
	at       time.Time
	// failure is that of a later fetch.
	failure error
}

type metadata struct {
	Issuer      string   `json:"issuer"`
	KeysURL     string   `json:"jwks_uri"`
	Scopes      []string `json:"scopes_supported"`
	AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
}

// ParseKeys reads a JSON Web Key Set. It passes over keys that cannot check a signature here.
func ParseKeys(text []byte) (keys []jose.JSONWebKey, err error) {
	var set struct{ Keys []json.RawMessage }
	if err := json.Unmarshal(text, &set); err != nil {
		return nil, fmt.Errorf("the keys are not a JSON Web Key Set: %w", err)
	}
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("the key set has no public key for signatures")
	}
	return keys, nil
}

// HasSecretKey reports whether a JSON Web Key Set has a key that can sign.
func HasSecretKey(text []byte) bool {
	type secrets struct{ D, K string }
	var set struct{ Keys []secrets }
	_ = json.Unmarshal(text, &set) // ParseKeys says what else is wrong.
	return slices.ContainsFunc(set.Keys, func(key secrets) bool { return key != secrets{} })
}

// current keeps what is known for as long as the issuer does not answer.
func (i *Issuer) current(ctx context.Context) *published {
	known := i.known.Load()
	if i.clock.Since(known.at) < maxKeyAge {
		return known
	}
	return i.refresh(ctx)
}

// refresh joins a fetch that is under way, or starts one if the rate allows.
func (i *Issuer) refresh(ctx context.Context) *published {
	if i.hasFixedKeys {
		return i.known.Load()
	}
	done := i.fetching.DoChan("", func() (any, error) {
		if !i.fetches.AllowN(i.clock.Now(), 1) {
			return nil, nil
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
		defer cancel()
		fresh, err := i.fetch(ctx)
		if err != nil {
			fresh = *i.known.Load()
			fresh.failure = i.outage(err)
		}
		i.known.Store(&fresh)
		return nil, nil
	})
	select {
	case <-done:
		return i.known.Load()
	case <-ctx.Done():
		known := *i.known.Load()
		known.failure = i.outage(ctx.Err())
		return &known
	}
}

func (i *Issuer) outage(cause error) error {
	return fault.New(fault.Unavailable, "the issuer %s gives no usable answer: %.300s", i.URL, strings.Join(strings.Fields(cause.Error()), " "))
}

func (i *Issuer) fetch(ctx context.Context) (found published, err error) {
	// The library would take a slash at the end for another issuer.
	ctx = gooidc.InsecureIssuerURLContext(gooidc.ClientContext(ctx, i.client), i.URL)
	if found.provider, err = gooidc.NewProvider(ctx, i.URL); err != nil {
		return found, err
	}
	if err := found.provider.Claims(&found.metadata); err != nil {
		return found, err
	}
	if strings.TrimRight(found.metadata.Issuer, "/") != i.URL {
		return found, fmt.Errorf("it calls itself %q", found.metadata.Issuer)
	}
	text, err := i.get(ctx, found.metadata.KeysURL)
	if err != nil {
		return found, err
	}
	found.at = i.clock.Now()
	found.keys, err = ParseKeys(text)
	return found, err
}

func (i *Issuer) get(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := i.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s", address, response.Status)
	}
	return io.ReadAll(response.Body)
}

func (p *published) verify(signed *jose.JSONWebSignature) (payload []byte, ok bool) {
	header := signed.Signatures[0].Header
	for _, key := range p.keys {
		if header.KeyID != "" && header.KeyID != key.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		if payload, err := signed.Verify(key); err == nil {
			return payload, true
		}
	}
	return nil, false
}

// keySet checks one token. The library's own asks the issuer for every key id that it does not know.
type keySet struct {
	issuer *Issuer
	// outage is kept here, since the library passes on only an error's text.
	outage error
}

func (k *keySet) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return nil, err
	}
	before := k.issuer.known.Load()
	known := k.issuer.current(ctx)
	payload, ok := known.verify(signed)
	if !ok && known == before {
		known = k.issuer.refresh(ctx)
		payload, ok = known.verify(signed)
	}
	if !ok {
		k.outage = known.failure
		return nil, errors.New("no key of the issuer has signed it")
	}
	return payload, nil
}
