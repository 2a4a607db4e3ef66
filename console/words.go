package console

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"cmp"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims"
)

const day = 24 * time.Hour

// tone is how a state looks.
type tone string

const (
	plain   tone = ""
	good    tone = "good"
	warning tone = "warning"
	bad     tone = "bad"
)

func toneOfShare(thousandths int64) tone {
	switch {
	case thousandths >= 950:
		return bad
	case thousandths >= 800:
		return warning
	default:
		return plain
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func number(n int64) string { return humanize.Comma(n) }

func count[N int | int64](n N, noun string) string {
	return number(int64(n)) + " " + english.PluralWord(int(n), noun, "")
}

func moment(at *timestamppb.Timestamp) string { return at.AsTime().Format("2 Jan 2006, 15:04") }

// span writes a duration as a form reads it.
func span(d time.Duration) string {
	switch {
	case d == 0:
		return "0s"
	case d%day == 0:
		return fmt.Sprint(int64(d/day), "d")
	case d%time.Hour == 0:
		return strings.TrimSuffix(d.String(), "0m0s")
	case d%time.Minute == 0:
		return strings.TrimSuffix(d.String(), "0s")
	default:
		return d.Round(time.Millisecond).String()
	}
}

// word turns an enum value such as BREAKER_STATE_HALF_OPEN into "half open".
func word(value interface {
	protoreflect.Enum
	fmt.Stringer
}) string {
	prefix := strings.TrimSuffix(string(value.Descriptor().Values().Get(0).Name()), "UNSPECIFIED")
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(value.String(), prefix)), "_", " ")
}

// sentence makes an error's message fit to stand alone. It leaves a name at its start as it is.
func sentence(message string, names ...string) string {
	first, width := utf8.DecodeRuneInString(message)
	opening, _, _ := strings.Cut(message, " ")
	if width > 0 && !slices.Contains(names, opening) && !strings.ContainsFunc(opening, func(c rune) bool { return !unicode.IsLetter(c) }) {
		message = string(unicode.ToUpper(first)) + message[width:]
	}
	return strings.TrimSuffix(message, ".") + "."
}

func scopeName(scope string) string {
	if scope == instance {
		return "the instance"
	}
	return scope
}

func formatName(format v1.Format) string {
	return cmp.Or(shims.Find(format).Console.Title, word(format))
}

func badgesOf(repository *v1.Repository) []string {
	badges := []string{formatName(repository.GetFormat())}
	if repository.GetKind() != v1.RepositoryKind_REPOSITORY_KIND_HOSTED {
		badges = append(badges, word(repository.GetKind()))
	}
	if repository.GetPublic() {
		badges = append(badges, "public")
	}
	return badges
}

var longDigest = regexp.MustCompile(`(sha(?:256|512)[:-][0-9a-f]{12})[0-9a-f]{52,}`)

// short cuts the digests in a text to the length by which people tell them apart.
func short(text string) string { return longDigest.ReplaceAllString(text, "$1…") }

func describeGrants(grants []*v1.Grant) string {
	var parts []string
	for _, grant := range grants {
		parts = append(parts, word(grant.GetRole())+" on "+scopeName(grant.GetScope()))
	}
	return strings.Join(parts, ", ")
}
