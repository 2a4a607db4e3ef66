package report

import "slices"

const (
	own      = "stowage"
	released = "stowage-released"
)

// target is the least that a server's speed should be, over a rival's.
type target struct {
	workload, server, rival string
	ratio                   float64
}

var targets = slices.Concat([]target{
	{"manifest-get", own, "zot", 2},
	{"blob-head", own, "zot", 2.5},
	{"blob-get", own, "zot", 2},
	{"random-blobs", own, "zot", 2},
	{"large-blob-get", own, "zot", 1},
	{"large-blob-push", own, "zot", 1.2},
	{"image-push", own, "zot", 2},
	{"packument", own, released, 1.25},
	{"tarball-get", own, released, 1.25},
	{"first-packument", own, "verdaccio", 1.5},
	{"npm-publish", own, "verdaccio", 3},
	{"jar-get", own, "nginx", 0.6},
	{"large-jar-get", own, "nginx", 1},
	{"maven-deploy", own, released, 1.5},
	{"pypi-index", own, "gitea", 20},
	{"pypi-file", own, "gitea", 20},
	{"go-index", own, "gitea", 20},
	{"go-file", own, "gitea", 20},
	{"cargo-index", own, "gitea", 20},
	{"cargo-file", own, "gitea", 20},
	{"nuget-index", own, "gitea", 20},
	{"nuget-file", own, "gitea", 20},
}, shape("stowage-cache", 0.8), shape("stowage-s3", 0.7), shape("stowage-split", 0.5))

// shape holds a way of deploying Stowage to the simplest one.
func shape(server string, ratio float64) (all []target) {
	for _, workload := range []string{"tarball-get", "packument", "jar-get", "manifest-get"} {
		all = append(all, target{workload, server, own, ratio})
	}
	return all
}

// IsInRatio reports whether a server is Stowage, or one that a target compares it with on this workload.
func IsInRatio(workload, server string) bool {
	return server == own || slices.ContainsFunc(targets, func(t target) bool {
		return t.workload == workload && (server == t.rival || server == released)
	})
}

// Ratio is one server's median over another's.
type Ratio struct {
	Workload, Server, Rival string
	Reached, Target         float64
	// Released is the same for the last release, or zero.
	Released float64
}

// Holds reports whether the target is met.
func (r Ratio) Holds() bool { return r.Reached >= r.Target }

// Ratios returns those for which both sides were measured.
func (all Results) Ratios() (ratios []Ratio) {
	for _, t := range targets {
		ours, theirs := all.median(t.server, t.workload), all.median(t.rival, t.workload)
		if ours == 0 || theirs == 0 {
			continue
		}
		ratio := Ratio{Workload: t.workload, Server: t.server, Rival: t.rival, Reached: ours / theirs, Target: t.ratio}
		if t.server == own {
			ratio.Released = all.median(released, t.workload) / theirs
		}
		ratios = append(ratios, ratio)
	}
	return ratios
}

// median is zero for what failed, or was not measured.
func (all Results) median(server, workload string) float64 {
	at := slices.IndexFunc(all, func(r *Result) bool { return r.Server == server && r.Workload.Name == workload && r.Err == nil })
	if at < 0 {
		return 0
	}
	return median(all[at].rates())
}
