package backend_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"github.com/stowage-registry/stowage/backend/accounting"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestCountersMatchAModelUnderConcurrentUse(t *testing.T) {
	t.Parallel()
	for seed, name := range []string{"with Redis", "without Redis"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settings := Settings{"drain_interval": "300ms", "drain_chunk_size": "6", "reconciliation_interval": "500ms"}
			if name == "with Redis" {
				settings["redis_url"] = Redis(t).URL
			}
			r := Start(t, Options{Settings: settings})
			w := newWorkload(t, r, uint64(seed), "red", "blue")
			for range 3 {
				stop := w.keepReconciling(t)
				w.play(t, 30, nil)
				stop()
				w.wantStorage(t)
				awaitDrained(t, r, false)
				w.wantStorage(t)
				w.wantTraffic(t)
				w.wantNoDrift(t)
			}
			Equal(t, "operations that the seed never reached", w.unreached(), nil)
		})
	}
}

// workload is users of a registry, and a model of what they have done to it. Each
// has packages of its own, so the model needs no order among them, and all draw on
// the same few blobs.
type workload struct {
	r          *Registry
	namespaces []string
	users      []*modelUser
	round      int
}

var modelRepositories = []struct {
	name   string
	format v1.Format
}{
	{"npm", v1.Format_FORMAT_NPM}, {"maven", v1.Format_FORMAT_MAVEN}, {"images", v1.Format_FORMAT_OCI}, {"mirror", v1.Format_FORMAT_OCI},
}

func newWorkload(t *testing.T, r *Registry, seed uint64, namespaces ...string) *workload {
	t.Helper()
	w := &workload{r: r, namespaces: namespaces}
	for i := range uint64(6) {
		w.users = append(w.users, &modelUser{r: r, random: rand.New(rand.NewPCG(seed, i)), did: map[string]bool{}})
	}
	for _, namespace := range namespaces {
		for _, repository := range modelRepositories {
			name := namespace + "/" + repository.name
			r.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: name, Format: repository.format})
			for i, user := range w.users {
				user.packages = append(user.packages, &modelPackage{
					namespace: namespace, repository: name, format: repository.format, name: fmt.Sprint("p", i), live: map[string]bool{},
				})
			}
		}
	}
	return w
}

// play has all users take their steps at once. One of them calls midway, if it is set.
func (w *workload) play(t *testing.T, steps int, midway func(*testing.T)) {
	t.Helper()
	w.round++
	// New blobs each round, since the races are for a blob's first and last reference.
	blobs := func(kind string, sizes ...int) (made []*modelBlob) {
		for _, size := range sizes {
			made = append(made, newModelBlob(Bytes(fmt.Sprint(kind, w.round, size), size+w.round)))
		}
		return made
	}
	lasting, fleeting := blobs("lasting", 100, 3000, 40_000), blobs("fleeting", 700, 9000, large)
	var users sync.WaitGroup
	for i, user := range w.users {
		user.lasting, user.fleeting = lasting, fleeting
		users.Go(func() {
			t.Run(fmt.Sprint("round ", w.round, " user ", i), func(t *testing.T) {
				for step := range steps {
					if midway != nil && i == 0 && step == steps/2 {
						midway(t)
					}
					user.step(t)
				}
			})
		})
	}
	users.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

// keepReconciling races the workers: the call also flushes, and drains its namespace.
func (w *workload) keepReconciling(t *testing.T) (stop func()) {
	ctx, stopped := context.WithoutCancel(t.Context()), make(chan struct{})
	var loop sync.WaitGroup
	loop.Go(func() {
		for i := 0; ; i++ {
			request := &v1.ReconcileNamespaceRequest{Namespace: w.namespaces[i%len(w.namespaces)]}
			if drift, err := w.r.Admin.Usage.ReconcileNamespace(ctx, request); err != nil || drift.GetDriftBytes()+drift.GetDriftCount() != 0 {
				t.Errorf("a reconciliation under load found the drift {%v}, with the error %v", drift, err)
				return
			}
			select {
			case <-stopped:
				return
			default:
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(stopped)
		loop.Wait()
	})
	t.Cleanup(stop)
	return stop
}

// awaitDrained returns once the workers have brought all there is to the statistics rows.
func awaitDrained(t *testing.T, r *Registry, sweep bool) {
	t.Helper()
	Check(t, r.Backend.Ledger.Flush(t.Context()))
	Check(t, r.Backend.Ledger.TriggerDrain(t.Context(), sweep))
	if url := r.Settings["redis_url"]; url != "" {
		buffer := redisAt(t, url)
		Eventually(t, "Redis holds no traffic", func() bool { return len(Must(buffer.Keys(t.Context(), "*:traffic:*").Result())(t)) == 0 })
	}
	awaitEmptyJournal(t, r)
}

func awaitEmptyJournal(t *testing.T, r *Registry) {
	t.Helper()
	conn := Must(pgx.Connect(t.Context(), r.DatabaseURL()))(t)
	defer conn.Close(t.Context())
	Eventually(t, "the journal is empty", func() (empty bool) {
		Check(t, conn.QueryRow(t.Context(), "SELECT NOT EXISTS (SELECT FROM usage_journal)").Scan(&empty))
		return empty
	})
}

func redisAt(t *testing.T, url string) *redis.Client {
	t.Helper()
	client := redis.NewClient(Must(redis.ParseURL(url))(t))
	t.Cleanup(func() { Check(t, client.Close()) })
	return client
}

// modelled returns the counters by their definitions, for each namespace and repository.
func (w *workload) modelled() (storage map[string]accounting.Storage, traffic map[string]accounting.Traffic) {
	storage, traffic = map[string]accounting.Storage{}, map[string]accounting.Traffic{}
	referenced := map[[2]string]bool{}
	for _, user := range w.users {
		for _, p := range user.packages {
			for scope, versions := range map[string]int{p.repository: len(p.liveVersions()), p.namespace: len(p.live)} {
				stored := storage[scope]
				stored.Versions += int64(versions)
				for _, file := range p.files {
					if key := [2]string{scope, file.digest}; !referenced[key] {
						referenced[key] = true
						stored.Bytes += int64(len(file.content))
					}
				}
				storage[scope], traffic[scope] = stored, traffic[scope].Plus(p.traffic)
			}
		}
	}
	return storage, traffic
}

// counted is modelled as the API has it.
func (w *workload) counted(t *testing.T) (storage map[string]accounting.Storage, traffic map[string]accounting.Traffic) {
	t.Helper()
	storage, traffic = map[string]accounting.Storage{}, map[string]accounting.Traffic{}
	for _, namespace := range w.namespaces {
		usage := Must(w.r.Admin.Usage.GetNamespaceUsage(t.Context(), &v1.GetNamespaceUsageRequest{Namespace: namespace}))(t)
		storage[namespace] = accounting.Storage{Versions: usage.GetComponentsCount(), Bytes: usage.GetDeduplicatedSizeBytes()}
		traffic[namespace] = accounting.Traffic{Downloads: usage.GetDownloadsCount(), EgressBytes: usage.GetEgressBytes()}
		for _, repository := range modelRepositories {
			name := namespace + "/" + repository.name
			usage := Must(w.r.Admin.Usage.GetRepositoryUsage(t.Context(), &v1.GetRepositoryUsageRequest{Repository: name}))(t)
			storage[name] = accounting.Storage{Versions: usage.GetArtifactsCount(), Bytes: usage.GetSizeBytes()}
			traffic[name] = accounting.Traffic{Downloads: usage.GetDownloadsCount(), EgressBytes: usage.GetEgressBytes()}
		}
	}
	return storage, traffic
}

func (w *workload) wantStorage(t *testing.T) {
	t.Helper()
	got, _ := w.counted(t)
	want, _ := w.modelled()
	Equal(t, fmt.Sprint("storage after round ", w.round), got, want)
	CheckBooks(t, w.r.DatabaseURL())
}

func (w *workload) wantTraffic(t *testing.T) {
	t.Helper()
	_, got := w.counted(t)
	_, want := w.modelled()
	Equal(t, fmt.Sprint("traffic after round ", w.round), got, want)
}

// wantNoDrift also covers what the workers' own reconciliations have corrected.
func (w *workload) wantNoDrift(t *testing.T) {
	t.Helper()
	for _, namespace := range w.namespaces {
		Must(w.r.Admin.Usage.ReconcileNamespace(t.Context(), &v1.ReconcileNamespaceRequest{Namespace: namespace}))(t)
	}
	Equal(t, "all drift ever found", Column[int64](t, w.r.DatabaseURL(), "SELECT sum(drift_versions + drift_bytes)::bigint FROM reconciliations"), []int64{0})
}

func (w *workload) unreached() (names []string) {
	for _, operation := range modelOperations {
		if !slices.ContainsFunc(w.users, func(u *modelUser) bool { return u.did[operation.name] }) {
			names = append(names, operation.name)
		}
	}
	return names
}

type modelBlob struct {
	content []byte
	digest  string
}

func newModelBlob(content []byte) *modelBlob { return &modelBlob{content, Digest(content)} }

// modelFile is a reference to a blob. It counts until it is removed, hidden or not.
type modelFile struct {
	*modelBlob
	// version is empty for a lease.
	version, path      string
	isDownload, hidden bool
}

func (f *modelFile) isOCIBlob() bool { return strings.Contains(f.path, "/blobs/") }

type modelPackage struct {
	namespace, repository, name string
	format                      v1.Format
	// live is false for a version in the trash.
	live    map[string]bool
	files   []*modelFile
	traffic accounting.Traffic
}

func (p *modelPackage) path(rest ...string) string {
	root := map[v1.Format]string{v1.Format_FORMAT_NPM: "/npm/%s/%s", v1.Format_FORMAT_MAVEN: "/maven/%s/g/%s", v1.Format_FORMAT_OCI: "/v2/%s/%s"}[p.format]
	return strings.Join(append([]string{fmt.Sprintf(root, p.repository, p.name)}, rest...), "/")
}

func (p *modelPackage) liveVersions() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.live)), func(version string) bool { return !p.live[version] })
}

func (p *modelPackage) filesThat(match func(*modelFile) bool) []*modelFile {
	return slices.DeleteFunc(slices.Clone(p.files), func(f *modelFile) bool { return !match(f) })
}

// readable has a trashed image's layers too: they outlive its manifest.
func (p *modelPackage) readable() []*modelFile {
	return p.filesThat(func(f *modelFile) bool { return !f.hidden && (p.live[f.version] || f.isOCIBlob()) })
}

func (p *modelPackage) put(file modelFile) {
	p.files = append(p.filesThat(func(f *modelFile) bool { return f.version != file.version || f.path != file.path }), &file)
	if file.version != "" {
		p.live[file.version] = true
	}
}

func (p *modelPackage) hide(match func(*modelFile) bool) {
	for _, file := range p.filesThat(match) {
		file.hidden = true
	}
}

func (p *modelPackage) lease(blob *modelBlob) {
	p.put(modelFile{modelBlob: blob, path: p.path("blobs", blob.digest)})
}

func (p *modelPackage) endLease(blob *modelBlob) {
	p.files = p.filesThat(func(f *modelFile) bool { return f.version != "" || f.digest != blob.digest })
}

type modelUser struct {
	r        *Registry
	random   *rand.Rand
	packages []*modelPackage
	// The trash holds on to lasting blobs. Fleeting ones go only where they can be
	// overwritten or deleted, so they keep losing their last reference.
	lasting, fleeting []*modelBlob
	did               map[string]bool
}

// modelOperation returns false, and does nothing, if the package offers it no target.
type modelOperation struct {
	name string
	// format is unspecified for all of them.
	format v1.Format
	weight int
	run    func(*modelUser, *testing.T, *modelPackage) bool
}

var modelOperations = []modelOperation{
	{"npm publish", v1.Format_FORMAT_NPM, 6, (*modelUser).publishTarball},
	{"Maven release", v1.Format_FORMAT_MAVEN, 3, (*modelUser).deployRelease},
	{"Maven snapshot", v1.Format_FORMAT_MAVEN, 8, (*modelUser).deploySnapshot},
	{"blob upload", v1.Format_FORMAT_OCI, 2, (*modelUser).uploadBlob},
	{"blob mount", v1.Format_FORMAT_OCI, 2, (*modelUser).mountBlob},
	{"blob delete", v1.Format_FORMAT_OCI, 5, (*modelUser).deleteBlob},
	{"image push", v1.Format_FORMAT_OCI, 2, (*modelUser).pushImage},
	{name: "version delete", weight: 2, run: (*modelUser).deleteVersion},
	{name: "package delete", weight: 1, run: (*modelUser).deletePackage},
	{name: "full read", weight: 4, run: (*modelUser).readWhole},
	{name: "ranged read", weight: 2, run: (*modelUser).readRange},
	{name: "HEAD", weight: 1, run: (*modelUser).readHead},
	{name: "304", weight: 1, run: (*modelUser).revalidate},
}

func (u *modelUser) step(t *testing.T) {
	for {
		p := oneOf(u, u.packages)
		var offered []modelOperation
		for _, operation := range modelOperations {
			if cmp.Or(operation.format, p.format) == p.format {
				offered = append(offered, slices.Repeat([]modelOperation{operation}, operation.weight)...)
			}
		}
		if operation := oneOf(u, offered); operation.run(u, t, p) {
			u.did[operation.name] = true
			return
		}
	}
}

// oneOf returns the zero value if there is none.
func oneOf[T any](u *modelUser, choices []T) (chosen T) {
	if len(choices) > 0 {
		chosen = choices[u.random.IntN(len(choices))]
	}
	return chosen
}

// publishTarball repeats a version's content, which revives it if it is in the trash.
func (u *modelUser) publishTarball(t *testing.T, p *modelPackage) bool {
	version, blob := fmt.Sprint("1.0.", u.random.IntN(4)), oneOf(u, u.lasting)
	if old := oneOf(u, p.filesThat(func(f *modelFile) bool { return f.version == version })); old != nil {
		blob = old.modelBlob
	}
	u.r.Do(t, "PUT", p.path(), fmt.Appendf(nil, `{"name":%q,"versions":{%q:{}},"_attachments":{"a.tgz":{"data":"%s"}}}`,
		p.name, version, base64.StdEncoding.EncodeToString(blob.content))).Want(201)
	p.put(modelFile{modelBlob: blob, version: version, path: p.path("-", p.name+"-"+version+".tgz"), isDownload: true})
	return true
}

func (u *modelUser) deployRelease(t *testing.T, p *modelPackage) bool {
	version, extension := fmt.Sprint(u.random.IntN(3)), oneOf(u, []string{".jar", ".pom"})
	file := modelFile{modelBlob: newModelBlob([]byte("<project/>")), version: version, path: p.path(version, p.name+"-"+version+extension)}
	if extension == ".jar" {
		file.modelBlob, file.isDownload = oneOf(u, u.lasting), true
	}
	old := oneOf(u, p.filesThat(func(f *modelFile) bool { return f.path == file.path }))
	reply := u.r.Do(t, "PUT", file.path, file.content)
	if live, exists := p.live[version]; (old != nil && old.digest != file.digest) || (old == nil && exists && !live) {
		reply.Want(409)
		return true
	}
	reply.Want(201)
	p.put(file)
	return true
}

func (u *modelUser) deploySnapshot(t *testing.T, p *modelPackage) bool {
	const version = "9-SNAPSHOT"
	file := modelFile{modelBlob: oneOf(u, u.fleeting), version: version, path: p.path(version, p.name+"-"+version+".jar"), isDownload: true}
	u.r.Do(t, "PUT", file.path, file.content).Want(201)
	for _, old := range p.filesThat(func(f *modelFile) bool { return f.path == file.path && f.digest != file.digest }) {
		if !p.live[version] {
			old.path, old.hidden = "in the trash", true
		}
	}
	p.put(file)
	return true
}

func (u *modelUser) upload(t *testing.T, p *modelPackage, blob *modelBlob) {
	u.r.Do(t, "POST", p.path("blobs/uploads/?digest="+blob.digest), blob.content).Want(201)
	p.lease(blob)
}

func (u *modelUser) uploadBlob(t *testing.T, p *modelPackage) bool {
	u.upload(t, p, oneOf(u, u.fleeting))
	return true
}

// mountBlob takes only what this user holds, since another's may go at any moment.
func (u *modelUser) mountBlob(t *testing.T, p *modelPackage) bool {
	source := oneOf(u, u.packages)
	file := oneOf(u, source.readable())
	if file == nil || source == p || source.namespace != p.namespace {
		return false
	}
	u.r.Do(t, "POST", p.path("blobs/uploads/?mount="+file.digest), nil).Want(201)
	p.lease(file.modelBlob)
	return true
}

func (u *modelUser) deleteBlob(t *testing.T, p *modelPackage) bool {
	file := oneOf(u, p.readable())
	if file == nil || slices.ContainsFunc(p.readable(), func(f *modelFile) bool { return f.digest == file.digest && p.live[f.version] }) {
		return false
	}
	u.r.Do(t, "DELETE", p.path("blobs", file.digest), nil).Want(202)
	p.endLease(file.modelBlob)
	p.hide(func(f *modelFile) bool { return f.digest == file.digest })
	return true
}

func (u *modelUser) pushImage(t *testing.T, p *modelPackage) bool {
	blobs := []*modelBlob{u.lasting[0], oneOf(u, u.lasting[1:])}
	var described []any
	for _, blob := range blobs {
		if !slices.ContainsFunc(p.readable(), func(f *modelFile) bool { return f.digest == blob.digest }) {
			u.upload(t, p, blob)
		}
		described = append(described, fmt.Sprintf(`{"mediaType":"application/octet-stream","digest":%q,"size":%d}`, blob.digest, len(blob.content)))
	}
	manifest := newModelBlob(fmt.Appendf(nil, `{"schemaVersion":2,"config":%s,"layers":[%s]}`, described...))
	u.r.Do(t, "PUT", p.path("manifests/latest"), manifest.content).Want(201)
	p.put(modelFile{modelBlob: manifest, version: manifest.digest, path: p.path("manifests", manifest.digest), isDownload: true})
	for _, blob := range blobs {
		p.put(modelFile{modelBlob: blob, version: manifest.digest, path: p.path("blobs", blob.digest)})
		p.endLease(blob)
	}
	return true
}

func (u *modelUser) npmRevision(t *testing.T, p *modelPackage) string {
	return JSON[struct {
		Revision string `json:"_rev"`
	}](u.r.Do(t, "GET", p.path()+"?write=true", nil).Want(200)).Revision
}

func (u *modelUser) deleteVersion(t *testing.T, p *modelPackage) bool {
	version := oneOf(u, p.liveVersions())
	switch {
	case version == "":
		return false
	case p.format == v1.Format_FORMAT_NPM:
		u.r.Do(t, "DELETE", p.path("-", p.name+"-"+version+".tgz", "-rev", u.npmRevision(t, p)), nil).Want(200)
	case p.format == v1.Format_FORMAT_MAVEN:
		u.r.Do(t, "DELETE", p.path(version), nil).Want(204)
	default:
		u.r.Do(t, "DELETE", p.path("manifests", version), nil).Want(202)
	}
	p.live[version] = false
	return true
}

// deletePackage uses the API where the protocol has no such route.
func (u *modelUser) deletePackage(t *testing.T, p *modelPackage) bool {
	switch {
	case len(p.liveVersions()) == 0:
		return false
	case p.format == v1.Format_FORMAT_NPM:
		u.r.Do(t, "DELETE", p.path("-rev", u.npmRevision(t, p)), nil).Want(200)
	case p.format == v1.Format_FORMAT_MAVEN:
		Must(u.r.Admin.Catalog.DeletePackage(t.Context(), &v1.DeletePackageRequest{Repository: p.repository, Package: "g:" + p.name}))(t)
	default:
		Must(u.r.Admin.Catalog.DeletePackage(t.Context(), &v1.DeletePackageRequest{Repository: p.repository, Package: p.name}))(t)
	}
	for version := range p.live {
		p.live[version] = false
	}
	p.hide((*modelFile).isOCIBlob)
	return true
}

func (u *modelUser) readWhole(t *testing.T, p *modelPackage) bool {
	file := oneOf(u, p.readable())
	if file == nil {
		return false
	}
	Equal(t, "digest of "+file.path, Digest(u.r.Do(t, "GET", file.path, nil).Want(200).Body), file.digest)
	p.traffic.EgressBytes += int64(len(file.content))
	if file.isDownload {
		p.traffic.Downloads++
	}
	return true
}

func (u *modelUser) readRange(t *testing.T, p *modelPackage) bool {
	file := oneOf(u, p.readable())
	if file == nil {
		return false
	}
	first := 1 + u.random.IntN(len(file.content)-1)
	reply := u.r.Do(t, "GET", file.path, nil, fmt.Sprintf("Range: bytes=%d-", first)).Want(206)
	Equal(t, "digest of a part of "+file.path, Digest(reply.Body), Digest(file.content[first:]))
	p.traffic.EgressBytes += int64(len(file.content) - first)
	return true
}

func (u *modelUser) readHead(t *testing.T, p *modelPackage) bool {
	file := oneOf(u, p.readable())
	if file == nil {
		return false
	}
	u.r.Do(t, "HEAD", file.path, nil).Want(200)
	if file.isOCIBlob() {
		p.lease(file.modelBlob)
	}
	return true
}

func (u *modelUser) revalidate(t *testing.T, p *modelPackage) bool {
	file := oneOf(u, p.readable())
	if file != nil {
		u.r.Do(t, "GET", file.path, nil, fmt.Sprintf("If-None-Match: %q", file.digest)).Want(304)
	}
	return file != nil
}
