package rpc

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/repository"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

func anyone(context.Context, *call, proto.Message) error { return nil }

func anyToken(_ context.Context, c *call, _ proto.Message) error {
	if c.principal.Anonymous() {
		return fault.New(fault.Unauthenticated, "authentication required: send a token")
	}
	return nil
}

// anySecret leaves it to the handler to look the token up.
func anySecret(ctx context.Context, c *call, first proto.Message) error {
	if c.token != "" {
		return nil
	}
	return anyToken(ctx, c, first)
}

func instanceAdmin(_ context.Context, c *call, _ proto.Message) error {
	return c.require(auth.Admin, names.Scope{})
}

func onNamespace(role v1.Role) rule {
	return func(_ context.Context, c *call, first proto.Message) (err error) {
		if c.scope, err = names.ParseNamespace(first.(interface{ GetNamespace() string }).GetNamespace()); err != nil {
			return err
		}
		return c.require(role, c.scope)
	}
}

// onAnyNamespaceNamed leaves a request that names none to another rule.
func onAnyNamespaceNamed(role v1.Role, otherwise rule) rule {
	return func(ctx context.Context, c *call, first proto.Message) error {
		if first.(interface{ GetNamespace() string }).GetNamespace() == "" {
			return otherwise(ctx, c, first)
		}
		return onNamespace(role)(ctx, c, first)
	}
}

// adminOfSomeNamespace leaves it to the handler to find out which one the request is about.
func adminOfSomeNamespace(ctx context.Context, c *call, first proto.Message) error {
	if err := anyToken(ctx, c, first); err != nil || c.principal.ManagesNamespace() {
		return err
	}
	return fault.New(fault.PermissionDenied, "%s does not have the role admin on a namespace or on the instance", c.principal.Name)
}

func adminOfAnyScopeNamed(ctx context.Context, c *call, first proto.Message) error {
	if first.(interface{ GetScope() string }).GetScope() == "" {
		return anyToken(ctx, c, first)
	}
	return adminOfScope(ctx, c, first)
}

func tokenThatReadsAnyRepositoryNamed(ctx context.Context, c *call, first proto.Message) error {
	if first.(interface{ GetRepository() string }).GetRepository() == "" {
		return anyToken(ctx, c, first)
	}
	return tokenThatReads(ctx, c, first)
}

func adminOfScope(ctx context.Context, c *call, first proto.Message) error {
	return roleOnScope(auth.Admin)(ctx, c, first)
}

func roleOnScope(role v1.Role) rule {
	return func(_ context.Context, c *call, first proto.Message) (err error) {
		if c.scope, err = names.ParseScope(first.(interface{ GetScope() string }).GetScope()); err != nil {
			return err
		}
		return c.require(role, c.scope)
	}
}

// anyRoleWithinScope leaves it to the handler to show no more than those roles allow.
func anyRoleWithinScope(ctx context.Context, c *call, first proto.Message) error {
	err := roleOnScope(auth.Reader)(ctx, c, first)
	if fault.Is(err, fault.PermissionDenied) && slices.ContainsFunc(c.principal.Grants, func(grant auth.Grant) bool { return c.scope.Contains(grant.Scope) }) {
		return nil
	}
	return err
}

// onScope is for a request whose field `repository` may also name a namespace or the instance.
func onScope(role v1.Role) rule {
	return func(_ context.Context, c *call, first proto.Message) (err error) {
		if c.scope, err = names.ParseScope(first.(interface{ GetRepository() string }).GetRepository()); err != nil {
			return err
		}
		return c.require(role, c.scope)
	}
}

func adminOfParent(_ context.Context, c *call, first proto.Message) error {
	if err := c.parseRepository(first); err != nil {
		return err
	}
	return c.require(auth.Admin, c.scope.Parent())
}

func onRepository(role v1.Role) rule {
	return func(ctx context.Context, c *call, first proto.Message) error {
		if err := c.parseRepository(first); err != nil {
			return err
		}
		if err := c.require(role, c.scope); err != nil {
			return err
		}
		return c.findRepository(ctx)
	}
}

// publicOrReader gives the same refusal for a private repository and a missing one.
func publicOrReader(ctx context.Context, c *call, first proto.Message) error {
	if err := c.parseRepository(first); err != nil {
		return err
	}
	err := c.findRepository(ctx)
	if err == nil && c.repository.Public {
		return nil
	}
	if err != nil && !fault.Is(err, fault.RepositoryNotFound) {
		return err
	}
	return cmp.Or(c.require(auth.Reader, c.scope), err)
}

func tokenThatReads(ctx context.Context, c *call, first proto.Message) error {
	if err := anyToken(ctx, c, first); err != nil {
		return err
	}
	return publicOrReader(ctx, c, first)
}

// publisherOfHosted is for every call that could put content into a repository.
func publisherOfHosted(ctx context.Context, c *call, first proto.Message) error {
	if err := onRepository(auth.Publisher)(ctx, c, first); err != nil {
		return err
	}
	return c.repository.MustBe(repository.KindHosted)
}

func readerOfHosted(ctx context.Context, c *call, first proto.Message) error {
	if err := readerOfContent(ctx, c, first); err != nil {
		return err
	}
	// An export has more than a public repository shows to everyone.
	if err := c.require(auth.Reader, c.repository.Name); err != nil {
		return err
	}
	return c.repository.MustBe(repository.KindHosted)
}

// readerOfContent tells a shim that has not asked for the sources that a remote repository
// is not hosted, so that it does not take the cache for all there is.
func readerOfContent(ctx context.Context, c *call, first proto.Message) error {
	if err := publicOrReader(ctx, c, first); err != nil {
		return err
	}
	c.readsContent = true
	unresolved := c.headers.Format != "" && c.headers.ShimKey == ""
	if c.repository.Kind == repository.KindVirtual || unresolved {
		return c.repository.MustBe(repository.KindHosted)
	}
	return nil
}

func shimOfRemote(ctx context.Context, c *call, first proto.Message) error {
	if err := publicOrReader(ctx, c, first); err != nil {
		return err
	}
	c.readsContent = true
	return cmp.Or(c.repository.MustBe(repository.KindRemote), c.mayFill(c.repository))
}

func shimOrInstanceAdmin(ctx context.Context, c *call, first proto.Message) error {
	if c.byShim {
		return nil
	}
	return instanceAdmin(ctx, c, first)
}

// mayFill keeps a reader from choosing what gets cached.
func (c *call) mayFill(repo *repository.Repository) error {
	if c.byShim || c.principal.Has(auth.Admin, repo.Name) {
		return nil
	}
	return fault.New(fault.PermissionDenied,
		"remote repository %s is used through its package protocol, by shims that have the backend's shim_key, or else by its admins", repo.Name)
}

func (c *call) canRead(repo *repository.Repository) bool {
	return repo.Public || c.principal.Has(auth.Reader, repo.Name)
}

// publisherToPinAdminToUnpin follows from unpinning being a step towards deleting.
func publisherToPinAdminToUnpin(ctx context.Context, c *call, first proto.Message) error {
	if first.(*v1.PinVersionsRequest).GetUnpin() {
		return onRepository(auth.Admin)(ctx, c, first)
	}
	return onRepository(auth.Publisher)(ctx, c, first)
}

func roleInRequest(ctx context.Context, c *call, first proto.Message) error {
	if role := first.(*v1.CheckAccessRequest).GetRole(); role > auth.Reader {
		return onRepository(role)(ctx, c, first)
	}
	return publicOrReader(ctx, c, first)
}

func (c *call) require(role v1.Role, scope names.Scope) error {
	return c.principal.Require(role, scope)
}

func (c *call) parseRepository(first proto.Message) (err error) {
	switch stream := first.(type) {
	case *v1.WriteUploadRequest:
		first = stream.GetHeader()
	case *v1.PutUploadRequest:
		first = stream.GetHeader()
	}
	if !first.ProtoReflect().IsValid() {
		return fault.New(fault.InvalidArgument, "the first message of an upload must be its header")
	}
	c.scope, err = names.ParseRepository(first.(interface{ GetRepository() string }).GetRepository())
	return err
}

func (c *call) findRepository(ctx context.Context) (err error) {
	if c.repository, err = c.repositories.Get(ctx, c.scope); err != nil {
		return err
	}
	if expected := c.headers.Format; expected != "" && expected != c.repository.Format.String() {
		return fault.New(fault.RepositoryNotFound, "repository %s has another format: %s", c.scope,
			strings.ToLower(strings.TrimPrefix(c.repository.Format.String(), "FORMAT_")))
	}
	return nil
}
