// Package usage has the pages for usage and quotas.
package usage

import (
	"github.com/stowage-registry/stowage/console/ui"
)

// Routes are those pages.
var Routes = ui.Routes{
	"GET " + ui.NamespacePath + "/usage":     ui.InNamespace(ui.As(ui.Reader, showUsage)),
	"GET " + ui.NamespacePath + "/usage.csv": ui.InNamespace(ui.As(ui.Reader, usageCSV)),
	"POST " + ui.NamespacePath + "/usage":    ui.As(ui.Admin, ui.InNamespace(setQuota)),
}
