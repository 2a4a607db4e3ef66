package console

import (
	"context"
	"net/http"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	namespacePath  = "/n/{namespace}"
	repositoryPath = "/r/{namespace}/{repository}"
)

// routes change nothing on a GET. What asks first does so on a GET of the path that it posts to.
var routes = map[string]action{
	"GET /{$}":            (*visit).home,
	"GET /sign-in":        (*visit).signInForm,
	"POST /sign-in":       (*visit).signIn,
	"POST /sign-out":      (*visit).signOut,
	"GET /search":         (*visit).search,
	"GET /upstreams":      signedIn((*visit).upstreams),
	"GET /tokens":         signedIn((*visit).tokens),
	"GET /tokens/new":     as(admin, (*visit).tokenForm),
	"POST /tokens/new":    as(admin, (*visit).createToken),
	"GET /tokens/revoke":  signedIn((*visit).askRevokeToken),
	"POST /tokens/revoke": signedIn((*visit).revokeToken),
	"GET /admission":      as(admin, (*visit).admission),
	"GET /blocks":         as(reader, (*visit).blocks),
	"POST /blocks":        as(admin, (*visit).addBlock),
	"GET /unblock":        as(admin, (*visit).askUnblock),
	"POST /unblock":       as(admin, (*visit).unblock),
	"GET /audit":          as(admin, (*visit).audit),
	"GET /new-namespace":  as(admin, (*visit).namespaceForm),
	"POST /new-namespace": as(admin, (*visit).createNamespace),

	"GET " + namespacePath:                      inNamespace((*visit).namespace),
	"GET " + namespacePath + "/usage":           inNamespace(as(reader, (*visit).usage)),
	"GET " + namespacePath + "/usage.csv":       inNamespace(as(reader, (*visit).usageCSV)),
	"POST " + namespacePath + "/usage":          as(admin, inNamespace((*visit).setQuota)),
	"GET " + namespacePath + "/new-repository":  inNamespace(as(admin, (*visit).repositoryForm)),
	"POST " + namespacePath + "/new-repository": inNamespace(as(admin, (*visit).createRepository)),
	"GET " + namespacePath + "/blocks":          inNamespace(as(reader, (*visit).blocks)),
	"POST " + namespacePath + "/blocks":         inNamespace(as(admin, (*visit).addBlock)),
	"GET " + namespacePath + "/unblock":         inNamespace(as(admin, (*visit).askUnblock)),
	"POST " + namespacePath + "/unblock":        inNamespace(as(admin, (*visit).unblock)),
	"GET " + namespacePath + "/audit":           inNamespace(as(admin, (*visit).audit)),
	"GET " + namespacePath + "/trash":           inNamespace(as(admin, (*visit).trash)),
	"POST " + namespacePath + "/restore":        inNamespace(as(admin, (*visit).restore)),
	"GET " + namespacePath + "/empty-trash":     inNamespace(as(admin, (*visit).askEmptyTrash)),
	"POST " + namespacePath + "/empty-trash":    inNamespace(as(admin, (*visit).emptyTrash)),
	"GET " + namespacePath + "/task":            inNamespace(as(admin, (*visit).task)),

	"GET " + repositoryPath:                       inRepository((*visit).packages),
	"GET " + repositoryPath + "/setup":            inRepository((*visit).setup),
	"GET " + repositoryPath + "/package":          inRepository((*visit).version),
	"GET " + repositoryPath + "/versions":         inRepository((*visit).versions),
	"GET " + repositoryPath + "/tags":             inRepository((*visit).tags),
	"GET " + repositoryPath + "/file":             inRepository((*visit).download),
	"GET " + repositoryPath + "/retention":        inRepository(as(reader, (*visit).retention)),
	"POST " + repositoryPath + "/retention":       inRepository(as(admin, (*visit).previewRetention)),
	"GET " + repositoryPath + "/apply-retention":  inRepository(as(admin, (*visit).askApplyRetention)),
	"POST " + repositoryPath + "/apply-retention": inRepository(as(admin, (*visit).applyRetention)),
	"GET " + repositoryPath + "/delete-version":   inRepository(as(admin, (*visit).askDeleteVersion)),
	"POST " + repositoryPath + "/delete-version":  inRepository(as(admin, (*visit).deleteVersion)),
	"GET " + repositoryPath + "/delete-package":   inRepository(as(admin, (*visit).askDeletePackage)),
	"POST " + repositoryPath + "/delete-package":  inRepository(as(admin, (*visit).deletePackage)),
	"GET " + repositoryPath + "/delete":           inRepository(as(admin, (*visit).askDeleteRepository)),
	"POST " + repositoryPath + "/delete":          inRepository(as(admin, (*visit).deleteRepository)),
	"GET " + repositoryPath + "/settings":         inRepository(as(admin, (*visit).settings)),
	"POST " + repositoryPath + "/settings":        inRepository(as(admin, (*visit).saveSettings)),
	"GET " + repositoryPath + "/blocks":           inRepository(as(reader, (*visit).blocks)),
	"POST " + repositoryPath + "/blocks":          inRepository(as(admin, (*visit).addBlock)),
	"GET " + repositoryPath + "/unblock":          inRepository(as(admin, (*visit).askUnblock)),
	"POST " + repositoryPath + "/unblock":         inRepository(as(admin, (*visit).unblock)),
	"GET " + repositoryPath + "/audit":            inRepository(as(admin, (*visit).audit)),
	"GET " + repositoryPath + "/trash":            inRepository(as(admin, (*visit).trash)),
	"POST " + repositoryPath + "/restore":         inRepository(as(admin, (*visit).restore)),
	"GET " + repositoryPath + "/empty-trash":      inRepository(as(admin, (*visit).askEmptyTrash)),
	"POST " + repositoryPath + "/empty-trash":     inRepository(as(admin, (*visit).emptyTrash)),
	"GET " + repositoryPath + "/task":             inRepository(as(admin, (*visit).task)),
}

func signedIn(next action) action {
	return func(v *visit, ctx context.Context) error {
		if v.caller == nil {
			return web.Invalid(v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED, "sign in first")
		}
		return next(v, ctx)
	}
}

// as keeps a form from those whom the backend would refuse. It grants nothing.
func as(role v1.Role, next action) action {
	return signedIn(func(v *visit, ctx context.Context) error {
		if !v.may(role, v.scope) {
			return web.Refuse(http.StatusForbidden, "%s does not have the role %s on %s", v.caller.GetName(), word(role), scopeName(v.scope))
		}
		return next(v, ctx)
	})
}

func inNamespace(next action) action {
	return func(v *visit, ctx context.Context) error {
		if v.scope = v.r.PathValue("namespace"); !isPlainName(v.scope) {
			return web.Refuse(http.StatusNotFound, "there is no such namespace")
		}
		return next(v, ctx)
	}
}

func inRepository(next action) action {
	return inNamespace(func(v *visit, ctx context.Context) error {
		name := v.r.PathValue("repository")
		if !isPlainName(name) {
			return web.Refuse(http.StatusNotFound, "there is no such repository")
		}
		v.scope += "/" + name
		found, err := v.Backend.Repositories.GetRepository(ctx, &v1.GetRepositoryRequest{Repository: v.scope})
		if err != nil {
			return err
		}
		v.repository = found.GetRepository()
		return next(v, ctx)
	})
}
