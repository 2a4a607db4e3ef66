// Package access has the pages for signing in, tokens and the audit log.
package access

import (
	"github.com/stowage-registry/stowage/console/ui"
)

// Routes are those pages.
var Routes = ui.Routes{
	"GET /sign-in":                        signInForm,
	"POST /sign-in":                       signIn,
	"POST /sign-out":                      signOut,
	"GET /tokens":                         ui.SignedIn(listTokens),
	"GET /tokens/new":                     ui.As(ui.Admin, tokenForm),
	"POST /tokens/new":                    ui.As(ui.Admin, createToken),
	"GET /tokens/revoke":                  ui.SignedIn(askRevokeToken),
	"POST /tokens/revoke":                 ui.SignedIn(revokeToken),
	"GET /audit":                          ui.As(ui.Admin, listAudit),
	"GET " + ui.NamespacePath + "/audit":  ui.InNamespace(ui.As(ui.Admin, listAudit)),
	"GET " + ui.RepositoryPath + "/audit": ui.InRepository(ui.As(ui.Admin, listAudit)),
}
