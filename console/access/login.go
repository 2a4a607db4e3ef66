package access

import (
	"context"
	"net/http"
	"regexp"

	"github.com/stowage-registry/stowage/console/ui"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

// A link can put nothing else on the page that asks.
var (
	loginCode   = regexp.MustCompile(`^[A-Z2-7]{4}(-[A-Z2-7]{4}){3}$`)
	machineName = regexp.MustCompile(`^[\w.-]{1,64}$`)
)

func askLogin(ctx context.Context, v *ui.Visit) error {
	if !loginCode.MatchString(v.Field("code")) {
		return web.Refuse(http.StatusBadRequest, "this address is not whole: copy all of it from your terminal")
	}
	if repository := v.Field("repository"); repository != "" {
		if _, err := v.Backend.Repositories.GetRepository(ctx, &v1.GetRepositoryRequest{Repository: repository}); err != nil {
			return err
		}
	}
	return v.Show(ui.Frame{Title: "Sign in a terminal?", Narrow: true}, loginPage(v))
}

func approveLogin(ctx context.Context, v *ui.Visit) error {
	request := &v1.ApproveLoginRequest{Code: v.Field("code"), Repository: v.Field("repository"), Description: "stowage login"}
	if request.GetRepository() != "" {
		request.Description = "login to " + request.GetRepository()
	}
	if machine := v.Field("machine"); machineName.MatchString(machine) {
		request.Description += " on " + machine
	}
	if _, err := v.Backend.SignIn.ApproveLogin(ctx, request); err != nil {
		return v.Refuse(ctx, err, askLogin)
	}
	return v.Redirect(v.To(ui.Instance, "tokens", "principal", v.Caller.GetName(), ui.NoticeField, ui.LoginApproved))
}
