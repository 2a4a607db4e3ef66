package admission

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const unlimited = math.MaxInt64

var versionPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

var notForUpstreams = []protoreflect.Name{"reserved_concurrency", "read_requests_per_minute", "read_bytes_per_second"}

// Profile is a checked, immutable AdmissionProfile.
type Profile struct {
	message *v1.AdmissionProfile

	store, namespace, principal limits
	namespaces, principals      map[string]limits
	// reserving are the principals that have a reservation.
	reserving []string

	headroom                 float64
	failureThreshold, probes int64
	openFor                  time.Duration
}

// limits has unlimited wherever nothing is set.
type limits struct {
	concurrency, queueLength, reserved int64
	requestsPerMinute, bytesPerSecond  int64
	readRequests, readBytes            int64
	wait                               time.Duration
	share                              float64
}

// DefaultProfile sets nothing, which is already fair and keeps headroom.
func DefaultProfile() *Profile { return compile(&v1.AdmissionProfile{Version: "default"}) }

func rebuildProfile() *Profile {
	return compile(&v1.AdmissionProfile{Store: &v1.AdmissionLimits{Headroom: new(0.25)}})
}

// ParseProfile refuses limits that are out of range or out of place.
func ParseProfile(message *v1.AdmissionProfile) (*Profile, error) {
	if !versionPattern.MatchString(message.GetVersion()) {
		return nil, fault.New(fault.InvalidArgument, "a profile needs a version of up to 64 letters, digits and '._-'")
	}
	err := cmp.Or(
		checkLimits("store", message.GetStore(), "reserved_concurrency"),
		checkLimits("upstream", message.GetUpstream(), notForUpstreams...),
		checkLimits("namespace", message.GetNamespace(), "reserved_concurrency", "headroom", "breaker"),
		checkLimits("principal", message.GetPrincipal(), "reserved_concurrency", "headroom", "breaker", "max_principal_share"))
	for name, given := range message.GetNamespaces() {
		_, nameErr := names.ParseNamespace(name)
		err = cmp.Or(err, nameErr, checkLimits("namespaces."+name, given, "reserved_concurrency", "headroom", "breaker"))
	}
	for name, given := range message.GetPrincipals() {
		err = cmp.Or(err, names.CheckCaller(name), checkLimits("principals."+name, given, "headroom", "breaker", "max_principal_share"))
	}
	for name, given := range message.GetUpstreams() {
		_, nameErr := names.ParseRepository(name)
		err = cmp.Or(err, nameErr, checkLimits("upstreams."+name, given, notForUpstreams...))
	}
	if err != nil {
		return nil, err
	}
	return compile(proto.CloneOf(message)), nil
}

func checkLimits(where string, given *v1.AdmissionLimits, misplaced ...protoreflect.Name) error {
	for _, name := range misplaced {
		if message := given.ProtoReflect(); message.Has(message.Descriptor().Fields().ByName(name)) {
			return fault.New(fault.InvalidArgument, "%s cannot have %s", where, name)
		}
	}
	given = cmp.Or(given, &v1.AdmissionLimits{})
	breaker := cmp.Or(given.GetBreaker(), &v1.BreakerLimits{})
	const most = 1 << 40
	for _, rule := range []struct {
		holds bool
		text  string
	}{
		{within(given.Concurrency, 1, most), "concurrency must be at least 1"},
		{within(given.RequestsPerMinute, 1, most), "requests_per_minute must be at least 1"},
		{within(given.BytesPerSecond, 1, most), "bytes_per_second must be at least 1"},
		{within(given.ReadRequestsPerMinute, 1, most), "read_requests_per_minute must be at least 1"},
		{within(given.ReadBytesPerSecond, 1, most), "read_bytes_per_second must be at least 1"},
		{within(given.MaxQueueLength, 0, most), "max_queue_length cannot be negative"},
		{within(durationOf(given.GetMaxQueueWait()), 0, maxWait), "max_queue_wait must be between 0s and 15s"},
		{within(given.MaxPrincipalShare, 0.01, 1), "max_principal_share must be between 0.01 and 1"},
		{within(given.ReservedConcurrency, 0, most), "reserved_concurrency cannot be negative"},
		{within(given.Headroom, 0, 0.5), "headroom must be between 0 and 0.5"},
		{within(breaker.FailureThreshold, 1, most), "breaker.failure_threshold must be at least 1"},
		{within(breaker.HalfOpenProbes, 1, most), "breaker.half_open_probes must be at least 1"},
		{within(durationOf(breaker.GetOpenDuration()), time.Millisecond, time.Hour), "breaker.open_duration must be between 1ms and 1h"},
	} {
		if !rule.holds {
			return fault.New(fault.InvalidArgument, "%s: %s", where, rule.text)
		}
	}
	return nil
}

func within[T cmp.Ordered](value *T, least, most T) bool {
	return value == nil || least <= *value && *value <= most
}

func durationOf(given *durationpb.Duration) *time.Duration {
	if given == nil {
		return nil
	}
	return new(given.AsDuration())
}

func or[T any](value *T, fallback T) T { return *cmp.Or(value, &fallback) }

func compile(message *v1.AdmissionProfile) *Profile {
	none := limits{
		concurrency: unlimited, queueLength: unlimited, wait: unlimited, share: 1,
		requestsPerMinute: unlimited, bytesPerSecond: unlimited, readRequests: unlimited, readBytes: unlimited,
	}
	fair := none
	fair.share = 0.5
	store := cmp.Or(message.GetStore(), &v1.AdmissionLimits{})
	breaker := cmp.Or(store.GetBreaker(), &v1.BreakerLimits{})
	p := &Profile{
		message: message, store: fair.with(store), namespace: none.with(message.GetNamespace()), principal: none.with(message.GetPrincipal()),
		namespaces: map[string]limits{}, principals: map[string]limits{}, headroom: or(store.Headroom, 0.05),
		failureThreshold: or(breaker.FailureThreshold, 5), probes: or(breaker.HalfOpenProbes, 3),
		openFor: or(durationOf(breaker.GetOpenDuration()), 10*time.Second),
	}
	for name, given := range message.GetNamespaces() {
		p.namespaces[name] = p.namespace.with(given)
	}
	for name, given := range message.GetPrincipals() {
		if p.principals[name] = p.principal.with(given); given.GetReservedConcurrency() > 0 {
			p.reserving = append(p.reserving, name)
		}
	}
	return p
}

func (l limits) with(given *v1.AdmissionLimits) limits {
	if given == nil {
		return l
	}
	return limits{
		concurrency: or(given.Concurrency, l.concurrency), queueLength: or(given.MaxQueueLength, l.queueLength), reserved: given.GetReservedConcurrency(),
		requestsPerMinute: or(given.RequestsPerMinute, l.requestsPerMinute), bytesPerSecond: or(given.BytesPerSecond, l.bytesPerSecond),
		readRequests: or(given.ReadRequestsPerMinute, l.readRequests), readBytes: or(given.ReadBytesPerSecond, l.readBytes),
		wait: or(durationOf(given.GetMaxQueueWait()), l.wait), share: or(given.MaxPrincipalShare, l.share),
	}
}

func (p *Profile) ofNamespace(name string) limits { return cmp.Or(p.namespaces[name], p.namespace) }

func (p *Profile) ofPrincipal(name string) limits { return cmp.Or(p.principals[name], p.principal) }

func (p *Profile) limitsReads() bool {
	all := slices.AppendSeq(slices.AppendSeq([]limits{p.store, p.namespace, p.principal}, maps.Values(p.namespaces)), maps.Values(p.principals))
	return slices.ContainsFunc(all, func(l limits) bool { return l.readRequests != unlimited || l.readBytes != unlimited })
}

// Version names the profile.
func (p *Profile) Version() string { return p.message.GetVersion() }

// Proto is the inverse of ParseProfile. Do not change the result.
func (p *Profile) Proto() *v1.AdmissionProfile { return p.message }

// CheckFits refuses reservations that would leave nothing for anyone else.
func (p *Profile) CheckFits(capacity int64) error {
	var reserved int64
	for _, name := range p.reserving {
		reserved += p.principals[name].reserved
	}
	if capacity = min(capacity, p.store.concurrency); reserved >= capacity {
		return fault.New(fault.InvalidArgument, "the reservations add up to %d, which leaves none of the store's %d permits", reserved, capacity)
	}
	return nil
}

// Digest covers every limit and not the version. It is stored, so it rests on
// field numbers and values rather than on any encoder's output.
func (p *Profile) Digest() string {
	var lines []string
	add := func(scope string, given *v1.AdmissionLimits) {
		lines = appendFields(lines, scope, given.ProtoReflect())
	}
	add("store", p.message.GetStore())
	add("namespace", p.message.GetNamespace())
	add("principal", p.message.GetPrincipal())
	for name, given := range p.message.GetNamespaces() {
		add("namespace "+name, given)
	}
	for name, given := range p.message.GetPrincipals() {
		add("principal "+name, given)
	}
	add("upstream", p.message.GetUpstream())
	for name, given := range p.message.GetUpstreams() {
		add("upstream "+name, given)
	}
	slices.Sort(lines)
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}

func appendFields(lines []string, path string, message protoreflect.Message) []string {
	for field, value := range message.Range {
		fieldPath := fmt.Sprint(path, "/", field.Number())
		switch typed := value.Interface().(type) {
		case protoreflect.Message:
			if duration, ok := typed.Interface().(*durationpb.Duration); ok {
				lines = append(lines, fmt.Sprint(fieldPath, "=", int64(duration.AsDuration())))
			} else {
				lines = appendFields(lines, fieldPath, typed)
			}
		default:
			lines = append(lines, fmt.Sprint(fieldPath, "=", typed))
		}
	}
	return lines
}
