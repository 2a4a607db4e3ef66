package cmdutil

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// view is a value as the CLI shows it. Its JSON is a stable interface.
type view interface {
	Header() []string
	Row() []string
}

// PrintJSON prints whether or not --json was given.
func PrintJSON[T any](a *App, value T) error {
	encoder := json.NewEncoder(a.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// PrintList prints a table, or a JSON array that is never null.
func PrintList[V view](a *App, views []V) error {
	if a.AsJSON {
		return PrintJSON(a, append([]V{}, views...))
	}
	var none V
	return a.PrintTable(append([][]string{none.Header()}, Mapped(views, V.Row)...))
}

// PrintOne prints a table of one row, or a JSON object.
func PrintOne[V view](a *App, one V) error {
	if a.AsJSON {
		return PrintJSON(a, one)
	}
	return PrintList(a, []V{one})
}

// PrintWithList prints the fields of one thing, and below them a table of its parts.
func PrintWithList[V view](a *App, fields [][]string, parts []V) error {
	if err := a.PrintTable(append(fields, nil)); err != nil {
		return err
	}
	return PrintList(a, parts)
}

// FieldsOf turns a view's row into a column.
func FieldsOf(one view) (fields [][]string) {
	for i, value := range one.Row() {
		fields = append(fields, []string{one.Header()[i], value})
	}
	return fields
}

// PrintTable blanks control characters, which in a user's text could drive the terminal.
func (a *App) PrintTable(rows [][]string) error {
	table := tabwriter.NewWriter(a.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, strings.Join(Mapped(row, Printable), "\t"))
	}
	return table.Flush()
}

// Printable blanks control characters, and shows a dash for nothing.
func Printable(text string) string {
	if text == "" {
		return "-"
	}
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, text)
}

// Done reports a change that has nothing else to show.
func (a *App) Done(format string, args ...any) error {
	if a.AsJSON {
		return PrintJSON(a, struct {
			OK bool `json:"ok"`
		}{true})
	}
	_, err := fmt.Fprintf(a.Stdout, format+"\n", args...)
	return err
}

// Mapped converts each value.
func Mapped[From, To any](values []From, convert func(From) To) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}

// Word turns an enum value such as FORMAT_NPM into "npm".
func Word(value fmt.Stringer) string {
	name := value.String()
	return strings.ToLower(name[strings.LastIndexByte(name, '_')+1:])
}

// ParseWord is the inverse of word, given the enum's names by number.
func ParseWord[Enum interface {
	~int32
	fmt.Stringer
}](what, text string, names map[int32]string) (Enum, error) {
	var choices []string
	for _, number := range slices.Sorted(maps.Keys(names))[1:] {
		if choices = append(choices, Word(Enum(number))); strings.EqualFold(text, Word(Enum(number))) {
			return Enum(number), nil
		}
	}
	return 0, fmt.Errorf("%s must be one of %s, not %q", what, strings.Join(choices, ", "), text)
}

// TimeOf is nil for a time that is not set.
func TimeOf(at *timestamppb.Timestamp) *time.Time {
	if at == nil {
		return nil
	}
	return new(at.AsTime())
}

// ShowTime is local time to the minute, or empty.
func ShowTime(at *time.Time) string {
	if at == nil {
		return ""
	}
	return at.Local().Format("2006-01-02 15:04")
}

// Count puts a number before a noun, in the plural if need be.
func Count(number int64, noun string) string {
	return humanize.Comma(number) + " " + english.PluralWord(int(number), noun, "")
}

// ShowSize is empty for nil.
func ShowSize(bytes *int64) string {
	if bytes == nil {
		return ""
	}
	return humanize.IBytes(uint64(max(*bytes, 0)))
}

// ShowMoment is local time to the second.
func ShowMoment(at *time.Time) string { return at.Local().Format(time.DateTime) }
