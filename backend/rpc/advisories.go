package rpc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/advisories"
	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/findings"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/repository"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/gen/stowage/v1/stowagev1connect"
	"github.com/stowage-registry/stowage/internal/ecosystem"
	"github.com/stowage-registry/stowage/internal/osv"
)

const (
	maxMatchedPackages = 1000
	maxMatchedVersions = 100_000
)

type advisoryService struct{ *Parts }

func (s advisoryService) GetAdvisoryStatus(ctx context.Context, _ *v1.GetAdvisoryStatusRequest) (*v1.GetAdvisoryStatusResponse, error) {
	sources, address, err := s.Advisories.Status(ctx)
	isAdmin := callOf(ctx).principal.IsInstanceAdmin()
	status := &v1.GetAdvisoryStatusResponse{Syncing: address != ""}
	if isAdmin {
		status.SyncUrl = address
	}
	for _, source := range sources {
		// The cause can have the address in it.
		if !isAdmin && source.Problem != "" {
			source.Problem = "an admin of the instance can see why"
		}
		status.Sources = append(status.Sources, &v1.AdvisorySource{
			Ecosystem: source.Ecosystem, RecordsCount: source.Records, CurrentTime: convert.OptionalTime(source.CurrentAt), Problem: source.Problem,
		})
	}
	return status, err
}

func (s advisoryService) SetAdvisorySync(ctx context.Context, request *v1.SetAdvisorySyncRequest) (*v1.SetAdvisorySyncResponse, error) {
	return &v1.SetAdvisorySyncResponse{}, s.Advisories.SetSync(ctx, request.GetEnabled(), request.GetUrl())
}

func (s advisoryService) SyncAdvisories(ctx context.Context, _ *v1.SyncAdvisoriesRequest) (*v1.SyncAdvisoriesResponse, error) {
	counts, err := s.Advisories.Sync(ctx)
	return &v1.SyncAdvisoriesResponse{Counts: counts}, err
}

func (s advisoryService) ImportAdvisories(ctx context.Context, stream stowagev1connect.AdvisoryServiceImportAdvisoriesServerStream) (*v1.ImportAdvisoriesResponse, error) {
	// The rule runs on the first message, so nothing may happen before that.
	first, err := stream.Receive()
	if errors.Is(err, io.EOF) {
		err = fault.New(fault.InvalidArgument, "the archive is empty")
	}
	if err != nil {
		return nil, err
	}
	counts, err := s.Advisories.Import(ctx, &archiveStream{stream, first.GetChunk()})
	return &v1.ImportAdvisoriesResponse{Counts: counts}, err
}

type archiveStream struct {
	stream stowagev1connect.AdvisoryServiceImportAdvisoriesServerStream
	chunk  []byte
}

func (a *archiveStream) Read(into []byte) (int, error) {
	for len(a.chunk) == 0 {
		message, err := a.stream.Receive()
		if errors.Is(err, io.EOF) {
			return 0, io.EOF
		}
		if err != nil {
			return 0, err
		}
		a.chunk = message.GetChunk()
	}
	n := copy(into, a.chunk)
	a.chunk = a.chunk[n:]
	return n, nil
}

// holdersWithin is repositoriesWithin with a virtual repository's members in its place. It has a sentence if it leaves any out.
func (p *Parts) holdersWithin(ctx context.Context) (set repository.Set, unchecked []string, err error) {
	c := callOf(ctx)
	if c.scope.Repository == "" {
		set, err = p.repositoriesWithin(ctx)
		return set, nil, err
	}
	repo, err := p.Repositories.Get(ctx, c.scope)
	if err != nil {
		return set, nil, err
	}
	if set.IDs = []uuid.UUID{repo.ID}; repo.Virtual == nil {
		return set, nil, nil
	}
	for _, member := range repo.Virtual.Members {
		switch {
		case member.Deleted:
		case c.canRead(member.Repository):
			set.IDs = append(set.IDs, member.ID)
		default:
			unchecked = []string{"The members that you cannot read are left out."}
		}
	}
	return set, unchecked, nil
}

func (s advisoryService) ListFindings(ctx context.Context, request *v1.ListFindingsRequest) (_ *v1.ListFindingsResponse, err error) {
	question := findings.Question{IsExact: request.GetExact(), Least: request.GetLeastSeverity()}
	response := &v1.ListFindingsResponse{}
	var leftOut []string
	if question.Within, leftOut, err = s.holdersWithin(ctx); err != nil {
		return nil, err
	}
	if request.GetPackage()+request.GetVersions() != "" {
		if question.Readings, err = s.readings(ctx, ecosystem.Selector{Package: request.GetPackage(), Versions: request.GetVersions()}); err != nil {
			return nil, err
		}
	}
	// So that this replica's last reads count.
	if err := errors.Join(s.DownloadLog.Save(ctx), s.Ledger.SaveUses(ctx)); err != nil {
		return nil, err
	}
	list := func(after string, limit int32) ([]findings.Finding, error) {
		var cursor findings.Cursor
		if after != "" && (json.Unmarshal([]byte(after), &cursor) != nil || cursor.Severity > osv.Malware || checkFilters(cursor.Advisory, cursor.Component) != nil) {
			return nil, paging.ErrToken
		}
		listed, gaps, err := s.Findings.List(ctx, question, cursor, limit)
		if after == "" {
			response.Unchecked, response.Scanning = slices.Concat(leftOut, gaps.Sentences), gaps.Scanning
		}
		return listed, err
	}
	key := func(one findings.Finding) string {
		encoded, _ := json.Marshal(one.Cursor) // Plain fields cannot fail.
		return string(encoded)
	}
	response.Findings, response.NextPageToken, err = paging.List(request, list, key, callOf(ctx).findingProto)
	return response, err
}

// findingProto names no reader to one who can only read the repository because it is public.
func (c *call) findingProto(one findings.Finding) *v1.Finding {
	if name, _ := names.ParseRepository(one.GetRepository()); !c.principal.Has(auth.Reader, name) {
		one.Readers, one.ReadersCount = nil, 0
	}
	return one.Finding
}

func (s advisoryService) MatchAdvisories(ctx context.Context, request *v1.MatchAdvisoriesRequest) (*v1.MatchAdvisoriesResponse, error) {
	rules, response := s.Policy.Ecosystem(repositoryOf(ctx).Format), &v1.MatchAdvisoriesResponse{}
	state, err := s.Advisories.State(ctx)
	if err != nil || state.CurrentAt(rules.OSV.Name).IsZero() {
		return response, err
	}
	response.CurrentTime = timestamppb.New(state.CurrentAt(rules.OSV.Name))
	if request.GetAll() {
		return response, s.matchAll(ctx, rules, request.GetPageToken(), response)
	}
	versions := 0
	for _, asked := range request.GetPackages() {
		versions += len(asked.GetVersions())
	}
	err = cmp.Or(names.CheckSize("the list of packages", len(request.GetPackages()), maxMatchedPackages), names.CheckSize("the list of versions", versions, maxMatchedVersions))
	for i := 0; i < len(request.GetPackages()) && err == nil; i++ {
		err = s.matchPackage(ctx, rules, request.GetPackages()[i], response)
	}
	return response, err
}

func (s advisoryService) matchPackage(ctx context.Context, rules *ecosystem.Ecosystem, asked *v1.PackageVersions, response *v1.MatchAdvisoriesResponse) error {
	entries, err := s.Advisories.Of(ctx, rules, asked.GetPackage())
	if err == nil {
		entries, err = s.withoutNamesakes(ctx, asked.GetPackage(), entries)
	}
	matched := map[*osv.Entry]*v1.AdvisoryMatch{}
	for _, version := range asked.GetVersions() {
		for _, entry := range entries.Match(version) {
			if matched[entry] == nil {
				matched[entry] = &v1.AdvisoryMatch{Package: asked.GetPackage(), Advisory: entry.Proto(), Ranges: entry.Ranges()}
				response.Matches = append(response.Matches, matched[entry])
			}
			matched[entry].Versions = append(matched[entry].Versions, version)
		}
	}
	return err
}

func (s advisoryService) matchAll(ctx context.Context, rules *ecosystem.Ecosystem, token string, response *v1.MatchAdvisoriesResponse) error {
	listed, next, err := paging.List(&v1.ListFindingsRequest{PageToken: token, PageSize: maxMatchedPackages},
		func(after string, limit int32) ([]advisories.Named, error) {
			key, err := paging.ParseID(after)
			if err != nil {
				return nil, err
			}
			return s.Advisories.List(ctx, rules, key, limit)
		},
		func(one advisories.Named) string { return strconv.FormatInt(one.Key, 10) },
		func(one advisories.Named) advisories.Named { return one })
	response.NextPageToken = next
	for i := 0; i < len(listed) && err == nil; i++ {
		var entries osv.Package
		entries, err = s.withoutNamesakes(ctx, listed[i].Name, listed[i].Package)
		for _, entry := range entries {
			response.Matches = append(response.Matches, &v1.AdvisoryMatch{Package: listed[i].Name, Advisory: entry.Proto(), Ranges: entry.Ranges()})
		}
	}
	return err
}

// withoutNamesakes leaves out the malware of a package that the call's repository hosts.
func (s advisoryService) withoutNamesakes(ctx context.Context, pkg string, entries osv.Package) (osv.Package, error) {
	if len(entries) == 0 || entries[0].Severity != osv.Malware {
		return entries, nil
	}
	c := callOf(ctx)
	isHosted, err := s.Findings.IsHosted(ctx, c.repository, pkg, c.canRead)
	if !isHosted {
		return entries, err
	}
	return slices.DeleteFunc(slices.Clone(entries), func(entry *osv.Entry) bool { return entry.Severity == osv.Malware }), nil
}
