package e2e

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/osv"
	. "github.com/stowage-registry/stowage/internal/testenv"
	"github.com/stowage-registry/stowage/internal/testenv/samples"
	"github.com/stowage-registry/stowage/shims"
)

var vulnDB = flag.String("osv.go", "", "a `folder` of real OSV records about Go, such as data/osv of golang/vulndb")

type osvPackage struct {
	Ecosystem string `json:"ecosystem"`
	Name      string `json:"name"`
	Version   string `json:"version"`
}

// agreeWithScanner stores the packages as if they were cached, and compares the flaws of each.
func agreeWithScanner(t testing.TB, archives map[string][]byte, packages []osvPackage) {
	Program(t, "osv-scanner", ".ci/install")
	r, upstream := Start(t, Options{}), NewUpstream(t)
	type listed struct {
		Package osvPackage               `json:"package"`
		Groups  []struct{ IDs []string } `json:"groups,omitempty"`
	}
	var list []listed
	for _, one := range packages {
		list = append(list, listed{Package: one})
	}
	files := map[string]string{"list.json": fmt.Sprintf(`{"results":[{"packages":%s}]}`, Must(json.Marshal(list))(t))}
	stored := map[osvPackage]osvPackage{}
	for _, format := range shims.Formats {
		archive, repository := archives[format.OSV.Name], "main/cached-"+format.Name()
		if archive == nil {
			continue
		}
		r.CreateRemote(t, repository, format.Format, &v1.RemoteSettings{UpstreamUrl: upstream.URL})
		var names, versions []string
		for _, one := range packages {
			if one.Ecosystem == format.OSV.Name {
				stored[one] = osvPackage{format.OSV.Name, format.StoredName(one.Name), format.OSV.Stored(one.Version)}
				names, versions = append(names, stored[one].Name), append(versions, stored[one].Version)
			}
		}
		Column[bool](t, r.DatabaseURL(), `
			WITH given AS (SELECT DISTINCT unnest($2::text[]) AS name, unnest($3::text[]) AS version), made AS (
				INSERT INTO packages (namespace_id, repository_id, name, revision, version_count, created_at, updated_at)
				SELECT r.namespace_id, r.id, g.name, 1, count(*), now(), now() FROM repositories r, given g WHERE r.name = $1 GROUP BY 1, 2, 3 RETURNING *)
			INSERT INTO versions (namespace_id, package_id, name, alias, sort_key, metadata, description, keywords, deprecation, publisher,
			                      created_revision, changed_revision, published_at)
			SELECT m.namespace_id, m.id, g.version, '', '', '', '', '{}', '', '', 1, 1, now() FROM made m JOIN given g USING (name)`,
			path.Base(repository), names, versions)
		Must(r.Admin.ImportAdvisories(t.Context(), bytes.NewReader(archive)))(t)
		files["osv-scanner/"+format.OSV.Name+"/all.zip"] = string(archive)
	}
	Must(r.Admin.Usage.ReconcileNamespace(t.Context(), &v1.ReconcileNamespaceRequest{Namespace: "main"}))(t)
	ours := map[osvPackage][]*v1.Advisory{}
	for one, err := range client.All(t.Context(), r.Admin.Advisories.ListFindings, &v1.ListFindingsRequest{Scope: "*", PageSize: 1000}, (*v1.ListFindingsResponse).GetFindings) {
		Check(t, err)
		key := osvPackage{shims.Find(one.GetFormat()).OSV.Name, one.GetPackage(), one.GetVersion()}
		ours[key] = append(ours[key], one.GetAdvisory())
	}
	shell := NewShell(t, nil).In("", files)
	output, _ := shell.With("OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY="+shell.Dir).
		Command("osv-scanner", "scan", "source", "--offline", "--all-packages", "--format", "json", "--lockfile", "osv-scanner:list.json").Output()
	var reported []listed
	for _, result := range npmDecode[struct{ Results []struct{ Packages []listed } }](t, string(output)).Results {
		reported = append(reported, result.Packages...)
	}
	total := 0
	for _, theirs := range reported {
		found := ours[stored[theirs.Package]]
		agrees := len(found) == len(theirs.Groups)
		for _, group := range theirs.Groups {
			agrees = agrees && slices.ContainsFunc(found, func(advisory *v1.Advisory) bool { return slices.Contains(group.IDs, advisory.GetId()) })
		}
		if total += len(theirs.Groups); !agrees {
			var ids []string
			for _, advisory := range found {
				ids = append(ids, advisory.GetId())
			}
			t.Errorf("%v: we find %v, and osv-scanner %v", theirs.Package, ids, theirs.Groups)
		}
	}
	t.Logf("%d versions with %d findings", len(reported), total)
	Equal(t, "every version is compared, and many have findings", len(reported) == len(stored) && total > len(stored)/4, true)
}

// The records have no limit, which the scanner ignores.
func TestFindingsAgreeWithOSVScannerOnGeneratedRecords(t *testing.T) {
	t.Parallel()
	semver := []string{"0.0.1", "1.0.0-alpha", "1.0.0-alpha.2", "1.0.0-alpha.10", "1.0.0-beta", "1.0.0", "1.0.9", "1.0.10", "1.10.0", "2.0.0-0", "2.0.0", "10.0.0"}
	ascending := map[string][]string{
		"npm": semver, "crates.io": semver, "Go": slices.Insert(slices.Clone(semver), 0, "0.0.0-20200101000000-abcdefabcdef"),
		"NuGet": slices.Insert(slices.Clone(semver), 6, "1.0.0.1"),
		"PyPI":  {"0.9", "1.0.dev1", "1.0a1", "1.0b2", "1.0rc1", "1.0", "1.0.post1", "1.0.9", "1.0.10", "1.10", "2020.1", "1!0.1"},
		"Maven": {"0.9", "1.0-alpha-1", "1.0-beta9", "1.0-M2", "1.0-rc1", "1.0-SNAPSHOT", "1.0", "1.0-sp1", "1.0.9.Final", "1.0.10", "1.10", "2.0"},
	}
	random, archives := rand.New(rand.NewPCG(1, 2)), map[string][]byte{}
	var packages []osvPackage
	for _, ecosystem := range slices.Sorted(maps.Keys(ascending)) {
		versions := ascending[ecosystem]
		var records []samples.Advisory
		for n := range 120 {
			// The scanner keeps one of the packages that differ only in their ecosystem.
			name := map[string]string{"Maven": "g:", "Go": "example.com/"}[ecosystem] + fmt.Sprint(strings.ToLower(ecosystem[:2]), n/3)
			picks, events := random.Perm(len(versions))[:1+random.IntN(5)], []string(nil)
			slices.Sort(picks)
			for i, at := range picks {
				kind := []string{"introduced=", []string{"fixed=", "last_affected="}[n%2]}[i%2]
				if events = append(events, kind+versions[at]); i == 0 && random.IntN(3) == 0 {
					events[0] = "introduced=0"
				}
			}
			random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
			records = append(records, samples.Advisory{
				ID: fmt.Sprint(ecosystem, "-", n), Ecosystem: ecosystem, Package: name, Events: strings.Join(events, " "), Withdrawn: n%11 == 0,
				Aliases: []string{fmt.Sprint("CVE-", n/2)}, Versions: []string{versions[random.IntN(len(versions))]},
			})
			for _, version := range versions[:len(versions)*(1-min(n%3, 1))] {
				packages = append(packages, osvPackage{ecosystem, name, version})
			}
		}
		archives[ecosystem] = samples.Advisories(records...)
	}
	agreeWithScanner(t, archives, packages)
}

// BenchmarkAgreementOnRealRecords tries each module at every version that a record names, and at a very early and a very late one.
func BenchmarkAgreementOnRealRecords(b *testing.B) {
	if *vulnDB == "" {
		b.Fatal("the records are not part of the project: give them with -osv.go")
	}
	var files []samples.File
	packages := map[osvPackage]bool{}
	for _, name := range Must(filepath.Glob(filepath.Join(*vulnDB, "*.json")))(b) {
		files = append(files, samples.File{Name: filepath.Base(name), Content: Must(os.ReadFile(name))(b)})
		for _, affected := range Must(osv.Parse(files[len(files)-1].Content))(b).Affected {
			versions := []string{"0.0.0-20100101000000-abcdefabcdef", "999.0.0"}
			for _, one := range affected.Ranges {
				for _, event := range one.Events {
					versions = append(versions, cmp.Or(event.Introduced, event.Fixed, event.LastAffected))
				}
			}
			for _, version := range slices.DeleteFunc(versions, func(version string) bool { return version == "0" }) {
				packages[osvPackage{"Go", affected.Package.Name, version}] = true
			}
		}
	}
	agreeWithScanner(b, map[string][]byte{"Go": samples.Zip(files...)}, slices.Collect(maps.Keys(packages)))
}

// BenchmarkAQuarterMillionAdvisories loads records of about the size of OSV's, and leaves them in the file that -osv.keep names.
func BenchmarkAQuarterMillionAdvisories(b *testing.B) {
	r := Start(b, Options{Binary: true})
	file := Must(os.Create(cmp.Or(*keptAdvisories, filepath.Join(b.TempDir(), "all.zip"))))(b)
	archive := zip.NewWriter(file)
	for n := range 250_000 {
		record := samples.Advisory{ID: fmt.Sprint("MAL-", n), Ecosystem: "npm", Package: fmt.Sprintf("package-%x", n*7919), Events: "introduced=0"}
		if n%10 == 0 {
			record.ID, record.Ecosystem, record.Package = fmt.Sprint("GHSA-", n), "Maven", fmt.Sprint("org.example:lib", n/40)
			record.Events, record.Severity, record.Versions = "introduced=1.0 fixed=1.30", "HIGH", strings.Fields(strings.Repeat("1.0.1 1.2.3 1.14.0 ", 10))
		}
		text := fmt.Appendf(nil, `{"details":"%x",%s`, Bytes(record.ID, 600), record.File().Content[1:])
		Must(Must(archive.Create(record.File().Name))(b).Write(text))(b)
	}
	Check(b, errors.Join(archive.Close(), file.Close()))
	began := time.Now()
	NewShell(b, r).Run("stowage", "advisories", "import", file.Name())
	took := time.Since(began)
	if b.ReportMetric(took.Seconds(), "s/load"); took > 2*time.Minute {
		b.Errorf("the load takes %s", took)
	}
	reportPeak(b, r.Process, 300)
	resident := r.Process.Memory()
	if b.ReportMetric(resident, "MiB-afterwards"); resident >= 150 {
		b.Errorf("the server keeps %.0f MiB after the load", resident)
	}
}

var keptAdvisories = flag.String("osv.keep", "", "the `file` in which a benchmark leaves its advisories")
