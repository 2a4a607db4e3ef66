package maven_test

import (
	"bufio"
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/stowage-registry/stowage/internal/ecosystem/maven"
	"github.com/stowage-registry/stowage/internal/testenv"
)

func compare(a, b string) int { return bytes.Compare(maven.SortKey(a), maven.SortKey(b)) }

// oracle is Maven's own ComparableVersion, in one JVM.
type oracle func(a, b string) int

func startOracle(t *testing.T) oracle {
	t.Helper()
	testenv.Program(t, "javac", "apt-get install default-jdk-headless")
	program := testenv.Must(filepath.EvalSymlinks(testenv.Program(t, "mvn39", ".ci/install")))(t)
	jars := testenv.Must(filepath.Glob(filepath.Join(program, "../../lib/maven-artifact-3.9*.jar")))(t)
	if len(jars) != 1 {
		t.Fatalf("found %q beside %s, want one maven-artifact jar", jars, program)
	}
	command := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-cp", jars[0], "testdata/Compare.java")
	command.Stderr = t.Output()
	questions, answers := testenv.Must(command.StdinPipe())(t), bufio.NewReader(testenv.Must(command.StdoutPipe())(t))
	testenv.Check(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // The test's context has killed it.
	return func(a, b string) (order int) {
		testenv.Must(fmt.Fprintf(questions, "%s\t%s\n", a, b))(t)
		testenv.Must(fmt.Fscanln(answers, &order))(t)
		return order
	}
}

// contradicts reports whether Maven, by way of a third version, also gives the
// order that we do. The start that the two have in common is such a version.
func (ask oracle) contradicts(a, b string, ours int) bool {
	for _, version := range []string{a, b} {
		for end := range len(version) {
			// The zero keeps "a" meaning alpha, as it does before a digit.
			for _, third := range []string{version[:end], version[:end] + "0"} {
				if ours != 0 && ask(a, third) == ours && ask(third, b) == ours {
					return true
				}
			}
		}
	}
	return false
}

var versionParts = rapid.Custom(func(t *rapid.T) string {
	return rapid.SampledFrom([]string{
		"0", "1", "2", "10", "00", "01", "4294967296", "99999999999999999999", "", "a", "b", "m", "alpha", "Beta", "milestone",
		"rc", "CR", "SNAPSHOT", "ga", "Final", "RELEASE", "sp", "jre", "foo", "+", "_", "é",
	}).Draw(t, "token") + rapid.SampledFrom([]string{".", "-", ""}).Draw(t, "separator")
})

func TestOrderAgreesWithMaven(t *testing.T) {
	t.Parallel()
	ask := startOracle(t)
	cycle := []string{"1-alpha-1", "1", "1.foo.1", "1-alpha-1"}
	for i := range 3 {
		testenv.Equal(t, "Maven's order of "+cycle[i]+" and "+cycle[i+1], ask(cycle[i], cycle[i+1]), -1)
	}

	var pairs, excluded int
	testenv.Property(t, func(t *rapid.T) {
		// A shared start makes the versions differ where the rules are subtle.
		start := rapid.SampledFrom([]string{"", "1", "1.", "1-", "1.0", "1.0.", "1.0-"}).Draw(t, "start") +
			strings.Join(rapid.SliceOfN(versionParts, 0, 2).Draw(t, "shared"), "")
		var versions []string
		for _, parts := range rapid.SliceOfN(rapid.SliceOfN(versionParts, 0, 4), 20, 20).Draw(t, "ends") {
			versions = append(versions, start+strings.Join(parts, ""))
		}
		for i, a := range versions {
			for _, b := range versions[:i] {
				pairs++
				if ours, theirs := compare(a, b), ask(a, b); ours != theirs {
					if excluded++; !ask.contradicts(a, b, ours) {
						t.Fatalf("comparing %q with %q gives %d, and Maven gives %d", a, b, ours, theirs)
					}
				}
			}
		}
	})
	t.Logf("Maven contradicts itself on %d of %d pairs", excluded, pairs)
}

var ascending = []string{
	"0.9", "1-alpha-1", "1.0-a2", "1.0-beta", "1.0.M1", "1.0-RC1-SNAPSHOT", "1.0-rc1", "1.0-CR2", "1.0-SNAPSHOT", "1", "1.0", "1.0.Final",
	"1.0-sp1", "1.0-jre", "1.0-1", "1.0.1", "1.9", "1.10", "1.99999999999999999999", "20240101",
}

func TestSortVersions(t *testing.T) {
	versions := slices.Clone(ascending)
	slices.Reverse(versions)
	maven.SortVersions(versions)
	testenv.Equal(t, "versions", versions, ascending)
}

func FuzzVersion(f *testing.F) {
	for _, seed := range slices.Concat(ascending, []string{"", "-", "..", "1-", "a1", "1.ga.1", "é1", "\xff"}) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, version string) {
		if len(version) > 255 {
			return // No path holds it.
		}
		release := version + "-1"
		if compare(version, strings.ToLower(version)) != 0 || compare(release, release+".0") != 0 || compare(release, release+"-final") != 0 {
			t.Errorf("case, a zero or a release word changes the place of %q", version)
		}
		rising := []string{release + "-rc1", release + "-SNAPSHOT", release, release + "-sp", release + ".9", release + ".10"}
		for i, next := range rising[1:] {
			if compare(rising[i], next) >= 0 {
				t.Errorf("%q is not before %q", rising[i], next)
			}
		}
	})
}
