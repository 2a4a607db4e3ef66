package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

var dataSetRelease = flag.String("dataset.release", "", "keep the data set that this release writes, under this name")

const (
	dataSets   = "testdata/datasets"
	dataSetKey = "encryption-key-of-the-data-sets-0123456789"
)

func TestTheDataSetsOfEarlierReleases(t *testing.T) {
	t.Parallel()
	releases := Must(os.ReadDir(dataSets))(t)
	if len(releases) == 0 {
		t.Fatal(dataSets + " is empty")
	}
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) {
			t.Parallel()
			openDataSet(t, filepath.Join(dataSets, release.Name()))
		})
	}
}

// This runs without the flag too, so that the writer works when a release needs it.
func TestADataSetOfThisRelease(t *testing.T) {
	t.Parallel()
	Program(t, "osv-scanner", ".ci/install")
	provider := NewIssuer(t, nil)
	settings := dataSetSettings(t, provider)
	// A loaded set is up to a day old, and its session must outlast that.
	settings["upload_session_ttl"], settings["drain_interval"] = "72h", "1s"
	r := Start(t, Options{Binary: true, Settings: settings})
	facts := fillDataSet(t, r)
	facts.Extended = extendDataSet(t, r, provider)
	dir := t.TempDir()
	saveDataSet(t, r, facts, dir)
	openDataSet(t, dir)
	if *dataSetRelease != "" && !t.Failed() {
		kept := filepath.Join(dataSets, *dataSetRelease)
		if filepath.Dir(kept) != dataSets {
			t.Fatalf("%q is not a folder's name", *dataSetRelease)
		}
		Check(t, os.RemoveAll(kept))
		Check(t, os.CopyFS(kept, os.DirFS(dir)))
	}
}

func dataSetSettings(t *testing.T, provider *Issuer) Settings {
	t.Helper()
	settings, address := provider.Settings(), FreeAddress(t)
	settings["listen"], settings["external_url"] = address, "http://"+address
	settings["encryption_key"], settings["webhook_allowed_networks"] = dataSetKey, "127.0.0.0/8"
	return settings
}

func openDataSet(t *testing.T, dir string) {
	t.Helper()
	set, databaseURL, dataDir := loadDataSet(t, dir)
	present := migrationDigests(t)
	for name, digest := range set.Migrations {
		if present[name] != digest {
			t.Errorf("the released migration %s has changed: undo that, and add a new one", name)
		}
	}
	settings, extended := Settings{"encryption_key": dataSetKey}, set.Facts.Extended
	var provider *Issuer
	if extended != nil {
		provider = replaceProvider(t, databaseURL)
		settings = dataSetSettings(t, provider)
	}
	settings["database_url"], settings["data_dir"] = databaseURL, dataDir
	r := Start(t, Options{Binary: true, Settings: settings})
	if extended != nil {
		// These come first, since a download changes the counts.
		extended.wantAnswers(t, r)
		extended.wantPerson(t, r, provider)
		extended.wantReads(t, r)
	}
	set.Facts.wantContent(t, r)
	set.Facts.wantSettings(t, r)

	// A collection must take nothing of the set for garbage. The database is a copy, so it needs confirming.
	admin := NewShell(t, r).With("STOWAGE_DATABASE_URL="+databaseURL, "STOWAGE_DATA_DIR="+dataDir)
	admin.Run("stowage", "admin", "confirm-store")
	admin.Run("stowage", "gc", "--now", "--yes")
	set.Facts.wantContent(t, r)
	set.Facts.goOn(t, r)
	if extended != nil {
		extended.wantReads(t, r)
		extended.goOn(t, r)
	}

	admin.Run("stowage", "verify", "--deep")
	for namespace, err := range r.Admin.AllNamespaces(t.Context()) {
		Check(t, err)
		drift := Must(r.Admin.Usage.ReconcileNamespace(t.Context(), &v1.ReconcileNamespaceRequest{Namespace: namespace.GetName()}))(t)
		Equal(t, "drift of "+namespace.GetName(), drift, &v1.ReconcileNamespaceResponse{})
	}
	CheckBooks(t, databaseURL)
}
