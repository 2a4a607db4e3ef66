package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/checksum"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/policy"
	"github.com/stowage-registry/stowage/backend/repository"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/ecosystem"
)

const maxCandidates = 100_000

// via returns the virtual repository that the call names, if its caller can read that.
// Naming one adds blocks and policies, and the exceptions that a read through it would have, so it needs no trust.
func (c *call) via(ctx context.Context) (*repository.Repository, error) {
	header := c.headers.Via
	if header == "" {
		return nil, nil
	}
	name, err := names.ParseRepository(header)
	if err != nil {
		return nil, err
	}
	via, err := c.repositories.Get(ctx, name)
	if fault.Is(err, fault.RepositoryNotFound) || err == nil && (via.Virtual == nil || !c.canRead(via)) {
		return nil, nil
	}
	return via, err
}

func (c *call) includesBlocked() bool {
	return c.headers.IncludeBlocked == "true" && c.principal.Has(auth.Admin, c.scope)
}

// readVerdicts returns what holds for reading a package of the call's repository.
func (p *Parts) readVerdicts(ctx context.Context, pkg string) (*policy.Verdicts, error) {
	c := callOf(ctx)
	via, err := c.via(ctx)
	if c.through = via; err != nil || c.includesBlocked() {
		return nil, err
	}
	return p.verdictsIn(ctx, c.repository, via, pkg)
}

func (p *Parts) verdictsIn(ctx context.Context, repo, via *repository.Repository, pkg string) (*policy.Verdicts, error) {
	subject := policy.Subject{Repository: repo, Package: pkg, Via: via}
	if via != nil {
		subject.Sources = func(spellings []string) ([]*repository.Repository, error) {
			route, err := p.routeIn(ctx, via, spellings)
			return route.Sources, err
		}
	}
	return p.Policy.For(ctx, subject)
}

// servedPackage is readVerdicts for a call that a block of the whole package refuses.
func (p *Parts) servedPackage(ctx context.Context, pkg string) (*policy.Verdicts, error) {
	verdicts, err := p.readVerdicts(ctx, pkg)
	if err != nil {
		return nil, err
	}
	return verdicts, verdicts.CheckName("")
}

// writeVerdicts is readVerdicts for a publish, which no role gets past.
func (p *Parts) writeVerdicts(ctx context.Context, pkg string) (*policy.Verdicts, error) {
	c := callOf(ctx)
	via, err := c.via(ctx)
	if err != nil {
		return nil, err
	}
	return p.Policy.For(ctx, policy.Subject{Repository: c.repository, Package: pkg, Via: via})
}

// yieldToOtherMembers turns the refusal of a blocked image's part into an absence if another member of
// the virtual repository has an unblocked image that needs it. The caller then goes on to that one.
func (p *Parts) yieldToOtherMembers(ctx context.Context, selector catalog.FileSelector, refusal error) error {
	if !policy.IsInherited(refusal) {
		return refusal
	}
	c := callOf(ctx)
	via, err := c.via(ctx)
	if err != nil || via == nil {
		return cmp.Or(err, refusal)
	}
	digest := selector.Digest
	if digest.IsZero() {
		if digest, err = checksum.ParseDigest(selector.Version); err != nil {
			return refusal
		}
	}
	route, err := p.routeIn(ctx, via, []string{selector.Package})
	if err != nil {
		return err
	}
	for _, source := range route.Sources {
		verdicts, err := p.verdictsIn(ctx, source, via, selector.Package)
		if err != nil {
			return err
		}
		if needed, err := verdicts.Needs(ctx, digest); err != nil || needed {
			return cmp.Or(err, error(fault.New(fault.NotFound, "%s not found in %s", selector, c.repository.Name)))
		}
	}
	return refusal
}

func (s remoteService) CheckVersions(ctx context.Context, request *v1.CheckVersionsRequest) (*v1.CheckVersionsResponse, error) {
	err := cmp.Or(names.CheckEntry("package", request.GetPackage()), names.CheckSize("the list of candidates", len(request.GetCandidates()), maxCandidates))
	if err != nil {
		return nil, err
	}
	verdicts, err := s.readVerdicts(ctx, request.GetPackage())
	if err != nil {
		return nil, err
	}
	response := &v1.CheckVersionsResponse{}
	for i, candidate := range request.GetCandidates() {
		var date time.Time
		if candidate.GetPublishTime() != nil {
			date = candidate.GetPublishTime().AsTime()
		}
		var verdict error
		if request.GetBlocksOnly() {
			verdict = verdicts.CheckBlocks(candidate.GetName())
		} else if verdict = verdicts.CheckVersion(candidate.GetName(), date); verdict == nil {
			verdict = verdicts.CheckUncached(ctx, candidate.GetName())
		}
		if refusal, refused := errors.AsType[*policy.Refusal](verdict); refused {
			response.Refusals = append(response.Refusals, &v1.Refusal{
				Index: int32(i), Reason: refusal.Fault.Reason, Message: refusal.Fault.Message, Notice: refusal.Notice, ForAdvisory: refusal.ForAdvisory,
			})
		} else if verdict != nil {
			return nil, verdict
		}
	}
	return response, nil
}

func (s remoteService) SetBlock(ctx context.Context, request *v1.SetBlockRequest) (*v1.SetBlockResponse, error) {
	block := request.GetBlock()
	selector := ecosystem.Selector{Package: block.GetPackage(), Versions: block.GetVersions()}
	c := callOf(ctx)
	return s.Policy.SetBlock(ctx, policy.Target{Scope: c.scope, Format: request.GetFormat(), Selector: selector}, block.GetReason(), c.canRead)
}

func (s remoteService) DeleteBlock(ctx context.Context, request *v1.DeleteBlockRequest) (*v1.DeleteBlockResponse, error) {
	selector := ecosystem.Selector{Package: request.GetPackage(), Versions: request.GetVersions()}
	return &v1.DeleteBlockResponse{}, s.Policy.DeleteBlock(ctx, policy.Target{Scope: callOf(ctx).scope, Format: request.GetFormat(), Selector: selector})
}

func (s remoteService) ListBlocks(ctx context.Context, request *v1.ListBlocksRequest) (*v1.ListBlocksResponse, error) {
	list := func(after string, limit int32) ([]*v1.Block, error) {
		cursor, err := parseBlockKey(after)
		if err != nil {
			return nil, err
		}
		return s.Policy.ListBlocks(ctx, callOf(ctx).scope, cursor, limit)
	}
	// Callers written for release 0.1 know no pages, and would take the first for the whole list.
	if request.GetPageSize() == 0 && request.GetPageToken() == "" {
		blocks, err := list("", math.MaxInt32)
		return &v1.ListBlocksResponse{Blocks: blocks}, err
	}
	page, next, err := paging.List(request, list, blockKey, func(block *v1.Block) *v1.Block { return block })
	return &v1.ListBlocksResponse{Blocks: page, NextPageToken: next}, err
}

const blockKeyFormat = "%q %q %q %d"

func blockKey(block *v1.Block) string {
	return fmt.Sprintf(blockKeyFormat, block.GetPackage(), block.GetVersions(), block.GetScope(), block.GetFormat())
}

func parseBlockKey(key string) (cursor policy.BlockCursor, _ error) {
	if key == "" {
		return cursor, nil
	}
	if _, err := fmt.Sscanf(key, blockKeyFormat, &cursor.Package, &cursor.Versions, &cursor.Scope, &cursor.Format); err != nil {
		return cursor, paging.ErrToken
	}
	// An escape can spell bytes that PostgreSQL refuses in text.
	for _, text := range []string{cursor.Package, cursor.Versions, cursor.Scope} {
		if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
			return cursor, paging.ErrToken
		}
	}
	return cursor, nil
}
