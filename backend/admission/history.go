package admission

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const maxTicketBytes = 512

// ProfileHistory has every profile and activation, and the rules for adding one. It
// only ever grows, so whoever stores it appends what is new.
type ProfileHistory struct {
	Profiles map[string]*Profile
	// Entries has activations and proposals, oldest first.
	Entries []*v1.ProfileActivation
}

// Request says who asks for a change.
type Request struct {
	By            string
	Ticket        string
	At            time.Time
	NeedsApproval bool
}

// Start records the default profile in an empty history.
func (h *ProfileHistory) Start(at time.Time) {
	if len(h.Entries) > 0 {
		return
	}
	profile := DefaultProfile()
	h.Profiles = map[string]*Profile{profile.Version(): profile}
	h.Entries = []*v1.ProfileActivation{{
		Kind: v1.ActivationKind_ACTIVATION_KIND_INITIAL, NewVersion: profile.Version(), Digest: profile.Digest(), Time: timestamppb.New(at),
	}}
}

// Active is the activation in force.
func (h *ProfileHistory) Active() *v1.ProfileActivation {
	for _, entry := range slices.Backward(h.Entries) {
		if !entry.GetProposed() {
			return entry
		}
	}
	return nil
}

// Proposal is nil unless a change awaits approval. A later one replaces it.
func (h *ProfileHistory) Proposal() *v1.ProfileActivation {
	if last := h.Entries[len(h.Entries)-1]; last.GetProposed() {
		return last
	}
	return nil
}

func (h *ProfileHistory) wasActive(version string) bool {
	return slices.ContainsFunc(h.Entries, func(entry *v1.ProfileActivation) bool {
		return !entry.GetProposed() && entry.GetNewVersion() == version
	})
}

// Apply activates or proposes a profile. Applying the active one changes nothing.
func (h *ProfileHistory) Apply(profile *Profile, request Request) (*v1.ProfileActivation, error) {
	version := profile.Version()
	if err := names.CheckText("the ticket", request.Ticket, maxTicketBytes); err != nil {
		return nil, err
	}
	if known := h.Profiles[version]; known != nil && known.Digest() != profile.Digest() {
		return nil, fault.New(fault.AlreadyExists, "profile version %s has other limits, and keeps them for ever: choose a new version", version)
	}
	if h.Active().GetNewVersion() == version {
		return h.Active(), nil
	}
	entry := &v1.ProfileActivation{
		Kind: v1.ActivationKind_ACTIVATION_KIND_CHANGE, OldVersion: h.Active().GetNewVersion(), NewVersion: version, Digest: profile.Digest(),
		Author: request.By, Ticket: request.Ticket, Time: timestamppb.New(request.At), Proposed: request.NeedsApproval,
	}
	if h.wasActive(version) {
		entry.Kind = v1.ActivationKind_ACTIVATION_KIND_ROLLBACK
	}
	h.Profiles[version], h.Entries = profile, append(h.Entries, entry)
	return entry, nil
}

// Rollback is Apply for a version that was active before.
func (h *ProfileHistory) Rollback(version string, request Request) (*v1.ProfileActivation, error) {
	if !h.wasActive(version) {
		return nil, fault.New(fault.NotFound, "profile version %.80q has never been active", version)
	}
	return h.Apply(h.Profiles[version], request)
}

// Approve activates the proposal.
func (h *ProfileHistory) Approve(version string, request Request) (*v1.ProfileActivation, error) {
	proposal := h.Proposal()
	switch {
	case h.Active().GetNewVersion() == version && h.Active().GetApprover() != "":
		return h.Active(), nil
	case proposal == nil || proposal.GetNewVersion() != version:
		return nil, fault.New(fault.NotFound, "profile version %.80q does not await approval", version)
	case proposal.GetAuthor() == request.By:
		return nil, fault.New(fault.PolicyViolation, "%s proposed %s, so require_profile_approval needs another admin to approve it", request.By, version)
	}
	entry := proto.CloneOf(proposal)
	entry.Proposed, entry.Approver, entry.Time = false, request.By, timestamppb.New(request.At)
	h.Entries = append(h.Entries, entry)
	return entry, nil
}
