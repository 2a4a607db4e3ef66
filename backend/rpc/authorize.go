package rpc

import (
	"cmp"
	"context"
	"crypto/subtle"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/events"
	"github.com/stowage-registry/stowage/backend/events/downloads"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/repository"
	api "github.com/stowage-registry/stowage/gen/stowage/v1/stowagev1connect"
	"github.com/stowage-registry/stowage/internal/ecosystem"
	"github.com/stowage-registry/stowage/internal/fair"
	"github.com/stowage-registry/stowage/internal/wire"
)

// call is what authorization found out. It is taken from the headers and the
// first message only, so it is the same on every transport.
type call struct {
	token           string
	principal       *auth.Principal
	authenticatedAt time.Time
	// scope and repository are set by the rules that name one.
	scope      names.Scope
	repository *repository.Repository

	// foreign is the refusal of a credential that was meant for another registry.
	foreign error

	// byShim says that the call has the shim key.
	byShim bool
	// readsContent is set by the rules of reads, which are metered.
	readsContent bool
	// limited says that its replies count towards a limit, so no bytes may go around them.
	limited bool
	// tenant gets its namespace once the rule has passed.
	tenant  fair.Tenant
	actor   events.Who
	address string
	// through is the virtual repository of a read. It is set with its verdicts.
	through *repository.Repository
	// recheck authenticates and decides anew, for a stream that outlasts its token.
	recheck func() error

	repositories *repository.Service
	headers      wire.Headers
	stream       guardedStream
	// inProcess is true only for connectinprocess.
	inProcess bool
}

// anonymous is shared, as principals are: do not change it.
var anonymous = &auth.Principal{}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// rule decides a call from its first message.
type rule func(ctx context.Context, c *call, first proto.Message) error

func authorize(parts Parts) connect.ServerInterceptor {
	return func(next connect.ServerFunc) connect.ServerFunc {
		return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) (err error) {
			decide, known := rules[spec.Procedure]
			if !known {
				return connect.Errorf(connect.CodeUnimplemented, "procedure %s is not served", spec.Procedure)
			}
			if !onlyPlans(spec.Procedure) {
				defer wire.ErrandOf(ctx).Acted()
			}
			if spec.StreamType == connect.StreamTypeClient {
				growStack(0)
			}
			info, _ := connect.CallInfoForServerContext(ctx)
			c := &call{principal: anonymous, repositories: parts.Repositories, headers: wire.HeadersOf(ctx, info)}
			c.inProcess = info.Protocol == "" && info.TransportInfo == nil // Every HTTP protocol sets both.
			c.address = c.headers.ClientAddress(ctx, parts.isShimKey)
			c.byShim = parts.isShimKey(c.headers.ShimKey)
			if err := c.authenticate(ctx, &parts, spec); err != nil {
				return err
			}
			if c.principal.Anonymous() && IsBulky(spec.Procedure) && !c.byShim {
				return cmp.Or(c.foreign, anyToken(ctx, c, nil))
			}
			if spec.IdempotencyLevel != connect.IdempotencyNoSideEffects {
				ctx = events.WithActor(ctx, &c.actor)
			}
			c.actAs(c.principal)
			ctx = fair.WithTenant(context.WithValue(ctx, callKey{}, c), &c.tenant)
			c.stream = guardedStream{ServerStream: stream, ctx: ctx, call: c, parts: &parts, spec: spec, decide: decide}
			defer c.stream.meter.end()
			return next(ctx, spec, &c.stream)
		}
	}
}

// growStack gives an upload's new goroutine its whole stack at once, while there is little to copy.
//
//go:noinline
func growStack(at int) byte {
	var frame [20 << 10]byte
	return frame[at]
}

// onlyPlans is true of the questions that a shim asks before it acts.
func onlyPlans(procedure string) bool {
	return procedure == api.RemoteServiceResolveSourcesProcedure || procedure == api.AuthServiceCheckAccessProcedure ||
		procedure == api.AdmissionServiceAdmitReadProcedure
}

// maxHeaderAge is how long after its headers a message can arrive and still be judged as of then.
const maxHeaderAge = time.Second

// apply runs the rule. A caller can hold its first message back until after its token has ended.
func (c *call) apply(ctx context.Context, parts *Parts, spec connect.Spec, decide rule, first proto.Message) error {
	if parts.Clock.Since(c.authenticatedAt) >= maxHeaderAge {
		c.token, c.principal, c.foreign = "", anonymous, nil
		if err := c.authenticate(ctx, parts, spec); err != nil {
			return err
		}
	}
	err := c.confineForeign(spec, decide(ctx, c, first))
	if fault.Is(err, fault.PermissionDenied) {
		parts.Auth.RecordDenial(events.WithActor(ctx, &events.Who{Address: c.address}), c.principal, c.scope)
	}
	if err == nil {
		c.tenant.Namespace = c.scope.Namespace
		c.actAs(c.principal)
		wire.NotePrincipal(ctx, c.principal.Name)
		err = c.noteImport()
	}
	return err
}

// noteImport has the call's events say where their content comes from.
func (c *call) noteImport() error {
	if c.actor.ImportedFrom = c.headers.Import; c.actor.ImportedFrom == "" {
		return nil
	}
	return cmp.Or(names.CheckEntry("source", c.actor.ImportedFrom), c.require(auth.Admin, c.scope))
}

// authenticate takes a package manager with another registry's credential for anonymous. Docker
// sends its login for Docker Hub to every mirror.
func (c *call) authenticate(ctx context.Context, parts *Parts, spec connect.Spec) error {
	if err := parts.Changes.CatchUpTo(ctx, wire.ErrandOf(ctx).Since()); err != nil {
		return err
	}
	c.authenticatedAt = parts.Clock.Now()
	header := c.headers.Authorization
	if header == "" {
		return nil
	}
	token, ok := wire.TokenFromHeader(header)
	if !ok {
		return fault.New(fault.Unauthenticated, "send the token as Bearer, or as the Basic password")
	}
	// A token that is suspended would otherwise outlast the sign-out, and work again later.
	if spec.Procedure == api.SignInServiceSignOutProcedure {
		c.token = token
		return nil
	}
	if wire.IsIDToken(token) {
		ctx = events.WithActor(ctx, &events.Who{Address: c.address}) // Its refusal is an event.
	}
	principal, err := parts.Auth.Authenticate(ctx, token)
	switch {
	case err == nil:
		c.token, c.principal = token, principal
		wire.NotePrincipal(ctx, principal.Name)
	case fault.Is(err, fault.Unauthenticated) && wire.IsForeign(token) && c.headers.Format != "":
		c.foreign, err = err, nil
	}
	return err
}

// actAs is repeated once the scope is known, on which a workload's name depends.
func (c *call) actAs(principal *auth.Principal) {
	c.principal = principal.On(c.scope)
	c.tenant.Principal, c.actor = c.principal.Name, c.principal.Who()
	c.actor.Address = c.address
}

// reader is the caller as the download log names it, once its verdicts have been read.
func (c *call) reader() downloads.Reader { return downloads.Reader{Who: c.actor, Through: c.through} }

// confineForeign lets such a caller read a public repository, and do nothing else.
func (c *call) confineForeign(spec connect.Spec, verdict error) error {
	isRead := c.repository != nil || spec.Procedure == api.AdmissionServiceAdmitReadProcedure
	if c.foreign != nil && (fault.Is(verdict, fault.Unauthenticated) || verdict == nil && !isRead) {
		return c.foreign
	}
	return verdict
}

func (p *Parts) isShimKey(key string) bool {
	return key != "" && subtle.ConstantTimeCompare([]byte(key), []byte(p.ShimKey)) == 1
}

// guardedStream keeps messages from the handler until the rule has passed, and meters its replies.
type guardedStream struct {
	connect.ServerStream
	ctx     context.Context
	call    *call
	parts   *Parts
	spec    connect.Spec
	decide  rule
	allowed bool
	meter   meter
	// rules is nil unless names need rewriting.
	rules *ecosystem.Ecosystem
}

func (s *guardedStream) Receive(message any) error {
	if err := s.ServerStream.Receive(message); err != nil {
		return err
	}
	if !s.allowed {
		if err := s.admit(message.(proto.Message)); err != nil {
			return err
		}
		s.allowed = true
	}
	if s.rules != nil {
		canonicalize(s.rules, message.(proto.Message).ProtoReflect())
	}
	return nil
}

func (s *guardedStream) admit(first proto.Message) error {
	c := s.call
	if err := c.apply(s.ctx, s.parts, s.spec, s.decide, first); err != nil {
		return err
	}
	if s.spec.Procedure == api.EventServiceWatchEventsProcedure {
		c.recheck = func() error {
			c.authenticatedAt = time.Time{}
			return c.apply(s.ctx, s.parts, s.spec, s.decide, first)
		}
	}
	s.rules = c.namingRules(s.parts, first)
	if err := checkSpace(s.parts.Disk, s.spec, first); err != nil {
		return err
	}
	return s.meter.begin(s.ctx, s.parts, c)
}

func (s *guardedStream) Send(message any) error {
	if err := s.meter.sending(s.ctx, message.(proto.Message)); err != nil {
		return err
	}
	return s.ServerStream.Send(message)
}
