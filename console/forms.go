package console

import (
	"cmp"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stowage-registry/stowage/shims/web"
)

const (
	nameHint    = "Lower-case letters and digits, with single dots, dashes or underscores between."
	quotaHint   = "Such as 50 GiB. Empty means none."
	patternHint = "One pattern on each line, in which * is any text."
)

// input is one field of a form.
type input struct {
	name, label, hint string
	// value is shown until the form has been sent.
	value    string
	required bool
	secret   bool
}

type choice struct{ value, label string }

func (v *visit) showsEntered() bool { return v.r.Method == http.MethodPost && !v.showsStored }

// shown keeps what was entered when a form comes back.
func (v *visit) shown(in input) string {
	switch {
	case in.secret:
		return ""
	case v.showsEntered():
		return v.entered(in.name)
	default:
		return in.value
	}
}

func (v *visit) isOn(in input, stored bool) bool {
	if v.showsEntered() {
		return v.entered(in.name) != ""
	}
	return stored
}

// form parses typed values, and keeps the first complaint.
type form struct {
	*visit
	err error
}

func (f *form) complain(name, wanted string) {
	f.err = cmp.Or(f.err, error(web.Refuse(http.StatusBadRequest, "%.60q is not %s", f.typed(name), wanted)))
}

func (f *form) checked(name string) bool { return f.entered(name) != "" }

// lines returns the lines that are not blank.
func (f *form) lines(name string) (lines []string) {
	for line := range strings.Lines(f.entered(name)) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// span is nil for an empty field, as size is.
func (f *form) span(name string) *durationpb.Duration {
	text := f.typed(name)
	if text == "" {
		return nil
	}
	parsed, err := time.ParseDuration(text)
	if digits, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(digits, 10, 16)
		parsed = time.Duration(days) * day
	}
	if err != nil || parsed < 0 {
		f.complain(name, "a time such as 30d, 12h or 5m")
	}
	return durationpb.New(parsed)
}

func (f *form) size(name string) *int64 {
	text := f.typed(name)
	if text == "" {
		return nil
	}
	bytes, err := humanize.ParseBytes(text)
	// The parser drops commas, and so would read 1,5 GiB as 15.
	if err != nil || bytes > math.MaxInt64 || strings.Contains(text, ",") {
		f.complain(name, "a size such as 50 GiB or 1.5 TiB")
	}
	return new(int64(bytes))
}

func (f *form) count(name string) int32 {
	parsed, err := strconv.ParseUint(cmp.Or(f.typed(name), "0"), 10, 31)
	if err != nil {
		f.complain(name, "a whole number")
	}
	return int32(parsed)
}

// chosen reads a choice whose values are the names of an enum.
func chosen[Enum ~int32](f *form, name string, values map[string]int32) Enum {
	value, known := values[f.entered(name)]
	if !known {
		f.complain(name, "one of the choices for "+name)
	}
	return Enum(value)
}

func spanOrNothing(d *durationpb.Duration) string {
	if d == nil {
		return ""
	}
	return span(d.AsDuration())
}

// exactSize writes a size so that saving it again does not round it.
func exactSize(bytes *int64) string {
	if bytes == nil {
		return ""
	}
	if parsed, err := humanize.ParseBytes(size(*bytes)); err == nil && int64(parsed) == *bytes {
		return size(*bytes)
	}
	return strconv.FormatInt(*bytes, 10)
}

// question is what a destructive action asks first.
type question struct {
	title, lead string
	// removes names what will go.
	removes []string
	after   string
	verb    string
	// action is where the answer goes, and back where a refusal leads.
	action, back string
	// retype says that the scope's name must be typed.
	retype bool
}

func (v *visit) ask(q question) error {
	return v.show(frame{title: q.title, trail: v.trailTo(v.scope), narrow: true}, questionPage(v, q))
}

func (v *visit) checkRetyped() error {
	if v.typed("retyped") != v.scope {
		return web.Refuse(http.StatusBadRequest, "type %q to go on; nothing was removed", v.scope)
	}
	return nil
}
