package rpc

import (
	"cmp"
	"context"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/promotion"
	"github.com/stowage-registry/stowage/backend/repository"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

func (s catalogService) PromoteVersion(ctx context.Context, request *v1.PromoteVersionRequest) (promoted *v1.PromoteVersionResponse, _ error) {
	pkg := request.GetPackage()
	if err := cmp.Or(names.CheckEntry("package", pkg), names.CheckEntry("version or tag", request.GetVersion())); err != nil {
		return nil, err
	}
	source, err := s.sourceOfPromotion(ctx, request.GetSource())
	if err != nil {
		return nil, err
	}
	if err := s.checkHidesNothing(ctx, &catalog.Publication{Package: pkg, Version: &catalog.VersionSpec{}}); err != nil {
		return nil, err
	}
	holders, via := []*repository.Repository{source}, (*repository.Repository)(nil)
	if source.Virtual != nil {
		route, err := s.routeIn(ctx, source, s.Policy.Ecosystem(source.Format).Names(pkg))
		if err != nil {
			return nil, err
		}
		holders, via = route.Sources, source
	}
	err = fault.New(fault.NotFound, "no member of %s, other than the target, has %s %s", source.Name, pkg, request.GetVersion())
	for i := 0; i < len(holders) && fault.Is(err, fault.NotFound); i++ {
		asked := promotion.Request{From: holders[i], To: ownerOf(ctx), Package: pkg, Reference: request.GetVersion()}
		if asked.From.ID == asked.To.Repository.ID {
			continue
		}
		if asked.Source, err = s.verdictsIn(ctx, asked.From, via, pkg); err == nil {
			promoted, err = s.Promotions.Promote(ctx, asked)
		}
	}
	return promoted, err
}

// sourceOfPromotion gives the same refusal for a private repository and a missing one.
func (p *Parts) sourceOfPromotion(ctx context.Context, text string) (*repository.Repository, error) {
	c := callOf(ctx)
	name, err := names.ParseRepository(text)
	if err != nil {
		return nil, err
	}
	source, err := p.Repositories.Get(ctx, name)
	if err != nil || !source.Public {
		if err := cmp.Or(c.require(auth.Reader, name), err); err != nil {
			return nil, err
		}
	}
	switch {
	case source.ID == c.repository.ID:
		return nil, fault.New(fault.InvalidArgument, "%s is both the source and the target", name)
	case source.Format != c.repository.Format:
		return nil, fault.New(fault.InvalidArgument, "%s and %s have different formats", name, c.scope)
	}
	return source, nil
}
