package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

// BenchmarkAReadWithEachCredential takes them in turns, so that all meet the same noise.
func BenchmarkAReadWithEachCredential(b *testing.B) {
	const reads, mostOverPlain = 5000, 1.15
	issuer := NewIssuer(b, nil)
	settings, address := issuer.Settings(), FreeAddress(b)
	settings["listen"], settings["external_url"] = address, "http://"+address
	r := Start(b, Options{Binary: true, Settings: settings})
	const file = "/maven/main/maven/g/a/1/a-1.jar"
	r.Do(b, http.MethodPut, file, Bytes("jar", 1024)).Want(http.StatusCreated)
	var groups []string
	for i := range 100 {
		groups = append(groups, fmt.Sprint("team-", i))
		r.Trust(b, issuer, fmt.Sprint("job-", i), "reader:main")
	}
	r.Grant(b, "group:team-99", "reader:main")
	person := r.Client(b, r.SignIn(b, issuer, "member", groups...))
	// This is about as long as GitHub's.
	idToken := issuer.Sign(Claims{"sub": "job-99", "padding": strings.Repeat("x", 1200)})
	tokens := [][2]string{
		{"plain", r.Token(b, "plain", "reader:main")}, {"scoped", r.Token(b, "plain", "reader:main/maven")},
		{"member", Must(person.Auth.CreateToken(b.Context(), &v1.CreateTokenRequest{}))(b).GetSecret()}, {"id-token", idToken},
		{"exchanged", Must(r.Client(b, idToken).Trust.ExchangeIdToken(b.Context(), &v1.ExchangeIdTokenRequest{}))(b).GetSecret()},
	}
	times := make([][]time.Duration, len(tokens))
	for range reads {
		for i, token := range tokens {
			start := time.Now()
			r.Do(b, http.MethodGet, file, nil, As(token[1])).Want(http.StatusOK)
			times[i] = append(times[i], time.Since(start))
		}
	}
	for i, token := range tokens {
		slices.Sort(times[i])
		median, plain := times[i][reads/2], times[0][reads/2]
		b.ReportMetric(float64(median.Microseconds()), "µs/"+token[0])
		if float64(median) > mostOverPlain*float64(plain) {
			b.Errorf("a read with the %s token takes %s, and with a plain one %s", token[0], median, plain)
		}
	}
}
