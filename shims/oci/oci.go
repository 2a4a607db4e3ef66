// Package oci serves the OCI distribution protocol at
// /v2/NAMESPACE/REPOSITORY/IMAGE/.
package oci

import (
	"context"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	naming "github.com/stowage-registry/stowage/internal/ecosystem/oci"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/web"
)

type request struct {
	*kit.Request
	endpoint endpoint
	// reference is the digest, tag or upload id that the endpoint is about.
	reference string
	// askedImage is the name that the client gave, whatever a source calls it.
	askedImage string
	// imageURLs are where a remote source's upstream may have the image, in the order to try.
	imageURLs []string
	tagPages  *kit.Cache[tagPage]
}

// apiVersion is shared by all replies.
var apiVersion = []string{"registry/2.0"}

func protocol(config kit.Config) kit.Protocol {
	tagPages := kit.NewCache(config.Limits.RenderCache/4, (*tagPage).weight)
	return kit.Protocol{Fail: fail, Route: func(base *kit.Request) (kit.Methods, error) {
		base.W.Header()["Docker-Distribution-Api-Version"] = apiVersion
		q, err := newRequest(base)
		q.tagPages = tagPages
		return q.methods(), err
	}}
}

func newRequest(base *kit.Request) (*request, error) {
	parsed, err := parseRoute(strings.TrimPrefix(base.R.URL.Path, "/v2"))
	token, _ := web.Token(base.R)
	base.Asked, base.Repository, base.Package = parsed.repository, parsed.repository, parsed.image
	base.Anonymous = token == anonymousToken || parsed.endpoint == endpointToken
	return &request{Request: base, endpoint: parsed.endpoint, reference: parsed.reference, askedImage: parsed.image}, err
}

// askedName is the image's full name as the client wrote it, whichever repository serves it.
func (q *request) askedName() string {
	return strings.TrimPrefix(web.RepositoryPath(q.R, Prefix+q.Asked)+"/"+q.askedImage, Prefix)
}

func (q *request) methods() kit.Methods {
	const publisher = v1.Role_ROLE_PUBLISHER
	writing := func(role v1.Role, write func(*request, context.Context) error) kit.Action {
		return q.Writing(role, func(ctx context.Context, target *kit.Request) error { return write(q.in(target), ctx) })
	}
	// Most requests are these, and need not make the other actions.
	switch isRead := web.IsRead(q.R); {
	case isRead && q.endpoint == endpointBlob:
		return kit.Methods{Get: q.getBlob}
	case isRead && q.endpoint == endpointManifest:
		return kit.Methods{Get: q.getManifest}
	}
	switch q.endpoint {
	case endpointPing:
		return kit.Methods{Get: q.ping}
	case endpointToken:
		return kit.Methods{Get: q.token, Post: q.token}
	case endpointCatalog:
		return kit.Methods{Get: q.catalog}
	case endpointTags:
		return kit.Methods{Get: q.tags}
	case endpointReferrers:
		return kit.Methods{Get: q.referrers}
	case endpointBlob:
		return kit.Methods{Get: q.getBlob, Delete: writing(kit.AnyRole, (*request).deleteBlob)}
	case endpointManifest:
		return kit.Methods{
			Get: q.getManifest, Put: writing(publisher, (*request).putManifest), Delete: writing(kit.AnyRole, (*request).deleteManifest),
		}
	case endpointUploads:
		return kit.Methods{Post: writing(publisher, (*request).startUpload)}
	default:
		return kit.Methods{
			Get: writing(kit.AnyRole, (*request).uploadStatus), Patch: writing(kit.AnyRole, (*request).appendChunk),
			Put: writing(kit.AnyRole, (*request).finishUpload), Delete: writing(kit.AnyRole, (*request).cancelUpload),
		}
	}
}

// in returns the request as a source serves it.
func (q *request) in(source *kit.Request) *request {
	moved := *q
	if moved.Request = source; source.IsRemote() {
		var cachedAs string
		cachedAs, moved.imageURLs = naming.Locate(source.UpstreamURL(), q.Package)
		moved.Request = source.About(cachedAs, "")
	}
	return &moved
}

// location is relative, so that it is right behind any proxy.
func (q *request) location(rest string) string { return Prefix + q.askedName() + "/" + rest }
