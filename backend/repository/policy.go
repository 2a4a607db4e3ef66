package repository

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const maxPatterns = 100

// Policy is a repository's rules, as repository.proto describes them. Get one
// from ParsePolicy.
type Policy struct {
	MutableVersions []string
	AllowedVersions []string
	DeniedVersions  []string
	ImmutableTags   []string
	RequiredTag     string
}

// ParsePolicy checks and converts the API's message.
func ParsePolicy(given *v1.RepositoryPolicy) (Policy, error) {
	policy := Policy{
		MutableVersions: db.NotNull(given.GetMutableVersions()),
		AllowedVersions: db.NotNull(given.GetAllowedVersions()),
		DeniedVersions:  db.NotNull(given.GetDeniedVersions()),
		ImmutableTags:   db.NotNull(given.GetImmutableTags()),
		RequiredTag:     given.GetRequiredTag(),
	}
	patterns := slices.Concat(policy.MutableVersions, policy.AllowedVersions, policy.DeniedVersions, policy.ImmutableTags)
	for _, pattern := range patterns {
		if err := names.CheckEntry("pattern", pattern); err != nil {
			return Policy{}, err
		}
	}
	return policy, cmp.Or(
		names.CheckSize("the policy's list of patterns", len(patterns), maxPatterns),
		names.CheckOptionalEntry("tag", policy.RequiredTag))
}

// Proto is the inverse of ParsePolicy.
func (p Policy) Proto() *v1.RepositoryPolicy {
	return &v1.RepositoryPolicy{
		MutableVersions: p.MutableVersions, AllowedVersions: p.AllowedVersions, DeniedVersions: p.DeniedVersions,
		ImmutableTags: p.ImmutableTags, RequiredTag: p.RequiredTag,
	}
}

// LimitsVersions reports whether the policy can refuse a version.
func (p Policy) LimitsVersions() bool { return len(p.AllowedVersions)+len(p.DeniedVersions) > 0 }

func (p Policy) admitsTheSame(other Policy) bool {
	return slices.Equal(p.AllowedVersions, other.AllowedVersions) && slices.Equal(p.DeniedVersions, other.DeniedVersions)
}

// DefaultPolicy reads the option on the format's enum value.
func DefaultPolicy(format v1.Format) (Policy, error) {
	if _, known := v1.Format_name[int32(format)]; !known || format == v1.Format_FORMAT_UNSPECIFIED {
		return Policy{}, fault.New(fault.InvalidArgument, "a repository needs a known format")
	}
	return ParsePolicy(formatOption[*v1.RepositoryPolicy](format, v1.E_DefaultPolicy))
}

func formatOption[T any](format v1.Format, option protoreflect.ExtensionType) (value T) {
	if declared := format.Descriptor().Values().ByNumber(format.Number()); declared != nil {
		value, _ = proto.GetExtension(declared.Options(), option).(T)
	}
	return value
}

// ProbePath is what a health check asks the upstream for.
func (r *Repository) ProbePath() string { return formatOption[string](r.Format, v1.E_ProbePath) }

// HasHTMLIndexes reports whether a page can be a sound answer of its upstream.
func (r *Repository) HasHTMLIndexes() bool { return formatOption[bool](r.Format, v1.E_HtmlIndexes) }

// ReleaseGap is how long a client may take between the files of one release. It is zero if they come together.
func ReleaseGap(format v1.Format) time.Duration {
	return time.Duration(formatOption[int32](format, v1.E_ReleaseGapSeconds)) * time.Second
}

// TagsExpire reports whether retention may take a tagged version.
func (r *Repository) TagsExpire() bool { return tagsExpire()[r.Format] }

// tagsExpire is looked up once, since every read asks.
var tagsExpire = sync.OnceValue(func() map[v1.Format]bool {
	formats := map[v1.Format]bool{}
	for number := range v1.Format_name {
		formats[v1.Format(number)] = formatOption[bool](v1.Format(number), v1.E_TagsExpire)
	}
	return formats
})

// HasSingleIndex reports whether all of a package's versions must fit into one document.
func (r *Repository) HasSingleIndex() bool {
	return r.Kind == KindHosted && formatOption[bool](r.Format, v1.E_SingleIndex)
}

// ChecksumsFollow reports whether clients send a file's checksums after the file.
func (r *Repository) ChecksumsFollow() bool {
	return r.Kind == KindHosted && formatOption[bool](r.Format, v1.E_ChecksumsFollow)
}

// MayOverwrite reports whether a version's files may be replaced.
func (r *Repository) MayOverwrite(version string) bool {
	_, mutable := names.FirstMatch(r.Policy.MutableVersions, version)
	// A cache takes a file only when it lacks it, and must not wait for a purge.
	return mutable || r.Kind == KindRemote
}

// CheckVersionAllowed refuses a version that may not be published.
func (r *Repository) CheckVersionAllowed(version string) error {
	if pattern, denied := names.FirstMatch(r.Policy.DeniedVersions, version); denied {
		return fault.New(fault.PolicyViolation,
			"version %s is refused by the policy of %s: denied_versions has %q", version, r.Name, pattern)
	}
	if _, allowed := names.FirstMatch(r.Policy.AllowedVersions, version); !allowed && len(r.Policy.AllowedVersions) > 0 {
		return fault.New(fault.PolicyViolation,
			"version %s is refused by the policy of %s: allowed_versions is %q", version, r.Name, r.Policy.AllowedVersions)
	}
	return nil
}

// CheckTagMutable is for a tag that exists and is about to move or go.
func (r *Repository) CheckTagMutable(tag string) error {
	if pattern, immutable := names.FirstMatch(r.Policy.ImmutableTags, tag); immutable {
		return fault.New(fault.PolicyViolation,
			"tag %s cannot be moved or deleted under the policy of %s: immutable_tags has %q", tag, r.Name, pattern)
	}
	return nil
}
