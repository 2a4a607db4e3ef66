package cli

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
	header() []string
	row() []string
}

func printJSON[T any](a *app, value T) error {
	encoder := json.NewEncoder(a.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func printList[V view](a *app, views []V) error {
	if a.asJSON {
		return printJSON(a, append([]V{}, views...))
	}
	var none V
	return a.printTable(append([][]string{none.header()}, mapped(views, V.row)...))
}

func printOne[V view](a *app, one V) error {
	if a.asJSON {
		return printJSON(a, one)
	}
	return printList(a, []V{one})
}

// printWithList prints the fields of one thing, and below them a table of its parts.
func printWithList[V view](a *app, fields [][]string, parts []V) error {
	if err := a.printTable(append(fields, nil)); err != nil {
		return err
	}
	return printList(a, parts)
}

// fieldsOf turns a view's row into a column.
func fieldsOf(one view) (fields [][]string) {
	for i, value := range one.row() {
		fields = append(fields, []string{one.header()[i], value})
	}
	return fields
}

// printTable blanks control characters, which in a user's text could drive the terminal.
func (a *app) printTable(rows [][]string) error {
	table := tabwriter.NewWriter(a.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, strings.Join(mapped(row, printable), "\t"))
	}
	return table.Flush()
}

func printable(text string) string {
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

// done reports a change that has nothing else to show.
func (a *app) done(format string, args ...any) error {
	if a.asJSON {
		return printJSON(a, struct {
			OK bool `json:"ok"`
		}{true})
	}
	_, err := fmt.Fprintf(a.Stdout, format+"\n", args...)
	return err
}

func mapped[From, To any](values []From, convert func(From) To) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}

// word turns an enum value such as FORMAT_NPM into "npm".
func word(value fmt.Stringer) string {
	name := value.String()
	return strings.ToLower(name[strings.LastIndexByte(name, '_')+1:])
}

// parseWord is the inverse of word, given the enum's names by number.
func parseWord[Enum interface {
	~int32
	fmt.Stringer
}](what, text string, names map[int32]string) (Enum, error) {
	var choices []string
	for _, number := range slices.Sorted(maps.Keys(names))[1:] {
		if choices = append(choices, word(Enum(number))); strings.EqualFold(text, word(Enum(number))) {
			return Enum(number), nil
		}
	}
	return 0, fmt.Errorf("%s must be one of %s, not %q", what, strings.Join(choices, ", "), text)
}

func timeOf(at *timestamppb.Timestamp) *time.Time {
	if at == nil {
		return nil
	}
	return new(at.AsTime())
}

func showTime(at *time.Time) string {
	if at == nil {
		return ""
	}
	return at.Local().Format("2006-01-02 15:04")
}

func count(number int64, noun string) string {
	return humanize.Comma(number) + " " + english.PluralWord(int(number), noun, "")
}

func showSize(bytes *int64) string {
	if bytes == nil {
		return ""
	}
	return humanize.IBytes(uint64(max(*bytes, 0)))
}
