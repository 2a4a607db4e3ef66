package npm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	naming "github.com/stowage-registry/stowage/internal/ecosystem/npm"
	"github.com/stowage-registry/stowage/shims/internal/rendered"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/npm/jsonstream"
	"github.com/stowage-registry/stowage/shims/web"
)

func (q *request) mergedPackument(ctx context.Context, plan upstream.Plan) error {
	found, err := q.findMembers(ctx, plan)
	if err != nil {
		return err
	}
	if m := found.onlyHosted(); m != nil {
		return q.in(m.source.GetRepository()).hostedPackument(ctx, m.hosted)
	}
	name, state := found.identify()
	forms, err := q.packuments.get(ctx, q.repositoryURL()+" "+q.pkg+name, state, func(ctx context.Context) (*packuments, error) {
		l, err := q.merge(ctx, found)
		if err != nil {
			return nil, err
		}
		return q.renderListing(ctx, l)
	})
	if err != nil {
		return err
	}
	return q.serveForm(forms)
}

func (q *request) renderListing(ctx context.Context, l *listing) (*packuments, error) {
	if err := l.checkAny(); err != nil {
		return nil, err
	}
	var size int64
	var created, modified time.Time
	for _, m := range l.list {
		if m.document != nil {
			size += m.document.size
		}
		if created.IsZero() {
			created = m.index.created
		}
		if m.index.modified.After(modified) {
			modified = m.index.modified
		}
	}
	release, err := q.parseLimiter.take(ctx, size)
	if err != nil {
		return nil, err
	}
	defer release()

	// The limiter has already reserved this memory.
	writer := &listingWriter{formsWriter: newFormsWriter(web.NewBudget(math.MaxInt64).Share()), listing: l, hoisted: manifest{}}
	_, _ = fmt.Fprintf(writer.full, `{"_id":%s,"name":%[1]s,"versions":{`, quote(q.pkg))
	_, _ = fmt.Fprintf(writer.abbreviated, `{"name":%s,`, quote(q.pkg))
	if !modified.IsZero() {
		_, _ = fmt.Fprintf(writer.abbreviated, `"modified":%s,`, dateOf(modified))
	}
	_, _ = writer.abbreviated.WriteString(`"versions":{`)
	for _, m := range l.list {
		add := writer.addUpstream
		if m.hosted != nil {
			add = writer.addHosted
		}
		if err := add(ctx, q.in(m.source.GetRepository()), m); err != nil {
			return nil, err
		}
	}
	writer.times["created"], writer.times["modified"] = dateOf(created), dateOf(modified)
	forms, err := writer.end(l.tagVersions(), writer.hoisted)
	forms.notices = l.notices()
	return forms, err
}

// listingWriter writes the versions that a listing serves, member by member.
type listingWriter struct {
	formsWriter
	*listing
	// hoisted is from the member that has the latest version.
	hoisted manifest
}

func (w *listingWriter) serves(m *member, r *release) bool {
	return r != nil && w.owners[r.identity] == m && w.check(offer{r, m}) == nil
}

func (w *listingWriter) addHosted(ctx context.Context, q *request, m *member) error {
	return q.readRevision(ctx, m.hosted, func(*v1.StreamPackageResponse) visitor {
		return func(version *v1.Version, served manifest) {
			if r := m.index.byName[version.GetName()]; w.serves(m, r) {
				if r == w.tags[latestTag].release {
					w.hoisted = maps.Clone(served)
				}
				w.write(r.name, served, dateOf(r.published))
			}
		}
	})
}

func (w *listingWriter) addUpstream(ctx context.Context, q *request, m *member) error {
	repositoryURL := q.repositoryURL()
	return m.document.read(ctx, func(position int, name string, fields manifest) error {
		if r := m.index.byName[name]; w.serves(m, r) && r.position == position {
			w.write(name, relocate(fields, repositoryURL, q.pkg, r), dateOf(r.published))
		}
		return nil
	}, func(key string, reader *jsonstream.Reader) error {
		if w.tags[latestTag].member != m || !slices.Contains(hoistedFields, key) {
			return skip(reader)
		}
		value, err := m.document.readValue(reader)
		if value != nil {
			w.hoisted[key] = value
		}
		return err
	})
}

func (q *request) mergedTags(ctx context.Context, plan upstream.Plan) error {
	l, err := q.findListing(ctx, plan)
	if err != nil {
		return err
	}
	return web.WriteJSON(q.w, http.StatusOK, l.tagVersions())
}

func (q *request) mergedTag(ctx context.Context, plan upstream.Plan) error {
	l, err := q.findListing(ctx, plan)
	if err != nil {
		return err
	}
	o, err := l.tagged(q.subject)
	if err != nil {
		return err
	}
	return web.WriteJSON(q.w, http.StatusOK, o.name)
}

// findOffer returns the version that the route is about, and the request as one for it.
func (q *request) findOffer(ctx context.Context, plan upstream.Plan) (offer, *request, error) {
	l, err := q.findListing(ctx, plan)
	if err != nil {
		return offer{}, nil, err
	}
	o, err := l.served(q.subject)
	if _, isVersion := naming.ParseLoosely(q.subject); isVersion && web.IsNotFound(err) {
		// A hosted member lists none of its blocked versions.
		last := plan.GetSources()[len(plan.GetSources())-1]
		blocked, blockedErr := plan.Blocked(ctx, last, q.pkg, []string{q.subject})
		err = cmp.Or(blockedErr, blocked.Of(q.subject), err)
	}
	if err != nil {
		return offer{}, nil, err
	}
	moved := q.in(o.member.source.GetRepository())
	moved.subject = o.name
	return o, moved, nil
}

var errFound = errors.New("the rest of the document is not needed")

func (q *request) mergedVersion(ctx context.Context, plan upstream.Plan) error {
	o, q, err := q.findOffer(ctx, plan)
	if err != nil {
		return err
	}
	if o.member.hosted != nil {
		return q.version(ctx)
	}
	name := fmt.Sprintln(q.repositoryURL(), q.repository, q.pkg, o.name)
	document, err := q.manifests.GetMerged(ctx, name, o.member.document.state(), func(ctx context.Context) (*rendered.Document, error) {
		release, err := q.parseLimiter.take(ctx, 0) // It holds one manifest at a time.
		if err != nil {
			return nil, err
		}
		defer release()
		var found manifest
		err = o.member.document.read(ctx, func(position int, _ string, fields manifest) error {
			if found = fields; position == o.position {
				return errFound
			}
			return nil
		}, func(_ string, reader *jsonstream.Reader) error { return skip(reader) })
		if !errors.Is(err, errFound) {
			return nil, cmp.Or(err, errChanged)
		}
		return q.renderManifest(relocate(found, q.repositoryURL(), q.pkg, o.release))
	})
	if err != nil {
		return err
	}
	return document.Serve(q.w, q.r, web.JSON)
}

func (q *request) mergedAttestations(ctx context.Context, plan upstream.Plan) error {
	o, q, err := q.findOffer(ctx, plan)
	switch {
	case err != nil:
		return err
	case o.member.hosted != nil:
		return q.attestations(ctx)
	case o.attestations == "":
		return web.NotFound("%s@%s has no attestations", q.pkg, o.name)
	}
	memory := q.budget.Share()
	defer memory.Release()
	body := memory.Buffer()
	_, err = upstream.Copy(ctx, q.Backend, &v1.FetchRequest{
		Repository: q.repository, Package: q.pkg, Urls: []string{o.attestations}, Accept: web.JSON,
		Target: &v1.FetchRequest_Document{Document: "attestations-" + o.name},
		Checks: &v1.BodyChecks{MaxSize: q.Limits.NPMPublish, JsonObject: true, ContainsAny: []string{`"attestations"`}},
	}, body)
	if err == nil {
		web.Write(q.w, http.StatusOK, web.JSON, body.Bytes())
	}
	return err
}
