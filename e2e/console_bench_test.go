package e2e

import (
	"net/http"
	"testing"
	"time"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

const seedPackages = `
INSERT INTO packages (namespace_id, repository_id, name, revision, version_count, created_at, updated_at, search_text)
SELECT namespace_id, id, 'p' || n, 1, 1, now(), now(), 'p' || n || ' a helper for case ' || md5(n::text) || ' tools '
FROM generate_series(1, 100000) n, repositories WHERE name = 'npm';

INSERT INTO versions (namespace_id, package_id, name, alias, sort_key, metadata, description, keywords, deprecation, publisher,
                      created_revision, changed_revision, published_at)
SELECT namespace_id, id, '1.0.0', '', '', '{}', 'A helper for case ' || md5(substr(name, 2)), '{tools}', '', 'admin', 1, 1, now() FROM packages;

INSERT INTO tags (namespace_id, package_id, name, version_id, updated_at) SELECT namespace_id, package_id, 'latest', id, now() FROM versions;
ANALYZE`

func BenchmarkConsoleAt100000Packages(b *testing.B) {
	r := durableRegistry(b)
	Hold(b, r.DatabaseURL(), seedPackages)()
	Must(r.Admin.Usage.ReconcileNamespace(b.Context(), &v1.ReconcileNamespaceRequest{Namespace: "main"}))(b)
	medians := map[string]time.Duration{}
	for unit, page := range map[string]struct{ path, text string }{
		"ms/home":          {"", "100,000"},
		"ms/first-page":    {"r/main/npm", ">p10<"},
		"ms/late-page":     {"r/main/npm?page=p9", ">p90<"},
		"ms/package":       {"r/main/npm/package?name=p77777", "p77777@1.0.0"},
		"ms/common-search": {"search?q=helper+tools", ">p10<"},
		"ms/rare-search":   {"search?q=helper+p99999", ">p99999<"},
		"ms/usage":         {"n/main/usage", "100,000"},
	} {
		medians[unit] = reportMedian(b, unit, 21, func() { r.Do(b, http.MethodGet, "/ui/"+page.path, nil).Want(http.StatusOK, page.text) })
	}
	// A plan that reads the whole repository for a page takes hundreds of times as long.
	reportGrowth(b, "a list beside the home page", [2]time.Duration{medians["ms/home"], max(medians["ms/first-page"], medians["ms/common-search"])}, 10)
}
