package cli_test

import (
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestAUsageReportInEachForm(t *testing.T) {
	t.Parallel()
	clock := clockwork.NewFakeClockAt(time.Date(2030, 3, 1, 0, 0, 0, 0, time.UTC))
	// With no workers, a day is recorded only if the test reconciles on it.
	r := Start(t, Options{Clock: clock, Settings: Settings{"role": "backend"}})
	front := Start(t, Options{Settings: Settings{"role": "shims", "backend_url": r.URL}})
	admin := adminOf(t, r)
	admin.run("namespace create team --label centre=4711 --label old=x", "centre=4711, old=x")
	admin.run(`namespace label team old= owner==cmd|"a",b`, `centre=4711, owner==cmd|"a",b`)
	admin.run("repo create team/jars --format maven")
	front.Do(t, "PUT", "/maven/team/jars/g/a/1/a-1.jar", Bytes("jar", 2048)).Want(201)
	front.Do(t, "GET", "/maven/team/jars/g/a/1/a-1.jar", nil).Want(200)
	admin.run("reconcile team", "are exact")
	admin.run("usage team", "downloads_count 1 egress_bytes 2048", "last_reconciled_at 2030-0")
	admin.run("usage top team", "team/jars g:a 1 2.0 KiB 2.0 KiB")
	clock.Advance(60 * time.Hour)
	admin.run("repo delete team/jars --destructive")
	admin.run("reconcile team --json", `"drift_bytes": 0`)

	const report = "usage report team --from 2030-02-01 --to 2030-03-31"
	admin.run(report, "team/jars (deleted) 2030-03-01 2030-03-03 3.0 KiB 2.0 KiB 1 2030-03-02 centre=4711")
	admin.run(report+" --daily", "team 2030-03-02 2030-03-02 missing")
	admin.run(report+" --daily --json", `"to": "2030-03-02", "byte_days": null`, `"missing_days": [ "2030-03-02" ], "labels": { "centre": "4711"`)
	Equal(t, "CSV", admin.run(report+" --csv"),
		`kind,namespace,repository,deleted_at,from,to,byte_days,egress_bytes,downloads_count,missing_days,label:centre,label:owner
namespace,team,,,2030-03-01,2030-03-03,3072,2048,1,2030-03-02,4711,"'=cmd|""a"",b"
repository,team,jars,2030-03-03T12:00:00Z,2030-03-01,2030-03-03,3072,2048,1,2030-03-02,4711,"'=cmd|""a"",b"
`)
	admin.run("usage report --from 2030-03-01 --to 2030-03-01", "main/npm", "team/jars")

	for line, cause := range map[string]string{
		"usage report --from 2030-03-01":                      `"to" not set`,
		"usage report --from 2030-02-30 --to 2030-03-01":      "not a date",
		"usage report --from 2030-03-02 --to 2030-03-01":      "before it starts",
		"usage report none --from 2030-03-01 --to 2030-03-01": "none not found",
		"namespace label team centre":                         "KEY=VALUE",
		"namespace label team a,b=c":                          "label key",
	} {
		admin.fail(line, cause)
	}
}
