package console

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
)

// noReadme is what npm sends for a package that has none.
const noReadme = "ERROR: No README data found!"

// maxListed bounds a list that a publisher's document fills.
const maxListed = 200

// pair is a name with a value.
type pair struct{ name, value string }

type npmFacts struct {
	license string
	// homepage is empty unless it is a web address.
	homepage     string
	dependencies []pair
	// moreDependencies counts those that are left out.
	moreDependencies int
}

func parseNPM(manifest []byte) (_ *npmFacts, readme string) {
	var fields struct {
		Readme, License, Homepage string
		Dependencies              map[string]string
	}
	// Old manifests have other types in these fields, and such a field is just not shown.
	_ = json.Unmarshal(manifest, &fields)
	facts := &npmFacts{license: fields.License}
	facts.dependencies, facts.moreDependencies = sortedPairs(fields.Dependencies)
	if page, err := url.Parse(fields.Homepage); err == nil && page.Host != "" && (page.Scheme == "https" || page.Scheme == "http") {
		facts.homepage = fields.Homepage
	}
	if fields.Readme == noReadme {
		return facts, ""
	}
	return facts, fields.Readme
}

func sortedPairs(values map[string]string) (pairs []pair, leftOut int) {
	names := slices.Sorted(maps.Keys(values))
	for _, name := range names[:min(len(names), maxListed)] {
		pairs = append(pairs, pair{name, values[name]})
	}
	return pairs, len(names) - len(pairs)
}
